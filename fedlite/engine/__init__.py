"""The round loop and all that serves it. Nothing here names a method."""

from fedlite.engine.algorithm import Algorithm
from fedlite.engine.client import Client
from fedlite.engine.messages import Message, Replies
from fedlite.engine.server import Server

__all__ = ["Algorithm", "Client", "Message", "Replies", "Server"]
