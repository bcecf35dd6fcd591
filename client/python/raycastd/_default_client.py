"""The client that the drop-ins share when they are given none."""

import os
import threading

from . import Client, connect, local

_client: Client | None = None
#: One for each process, so that a fork at any moment is safe.
_locks: dict[int, threading.Lock] = {}


def default_client() -> Client:
    """Connects at the first call: to RAYCASTD_SERVER if that is set, else to a private daemon."""
    global _client
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if _client is None:
            _client = connect() if os.environ.get("RAYCASTD_SERVER") else local()
        return _client


def checked(client: Client | None) -> Client | None:
    """A drop-in's `client` argument, refused now and not at the first query if it is wrong."""
    if not isinstance(client, Client | None):
        raise TypeError(f"client must be a Client or None, not {type(client).__name__}")
    return client
