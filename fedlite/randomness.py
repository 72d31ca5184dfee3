"""Random streams. Each use has its own, so no draw depends on what was drawn before it."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, round: int = 0, client: int = 0) -> np.random.Generator:
    """The host generator that belongs to (seed, purpose, round, client)."""
    key = (zlib.crc32(purpose.encode()), round, client)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
