"""Faulty methods that `check_algorithm` must catch."""

import numpy as np
import pytest

import fedlite as fl


class Unseeded(fl.Algorithm):
    def local(self, client, message):
        return fl.Message(w=client.train(message.w) + 0.01 * np.random.default_rng().random())


class AcrossClients(fl.Algorithm):
    def local(self, client, message):
        step = client.train(message.w) - message.w
        return fl.Message(w=message.w + step / np.linalg.norm(step))


class Promoting(fl.Algorithm):
    def local(self, client, message):
        return fl.Message(w=client.train(message.w) * np.sqrt(1))


class Forgetful(fl.Algorithm):
    elsewhere = {}

    def setup(self, server):
        self.elsewhere["velocity"] = 0

    def aggregate(self, server, replies):
        self.elsewhere["velocity"] = 0.5 * self.elsewhere["velocity"] + replies.mean("w") - server.w
        server.w = server.w + self.elsewhere["velocity"]


@pytest.mark.parametrize(
    "method, fault",
    [
        (Unseeded, "not repeatable"),
        (AcrossClients, "not block-size invariant"),
        (Promoting, "does not keep its dtype"),
        (Forgetful, "not resumable"),
    ],
)
def test_the_fault_is_named(method, fault):
    with pytest.raises(AssertionError, match=fault):
        fl.testing.check_algorithm(method())
