"""How a process reaches a daemon."""

import os
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from ._errors import UnavailableError
from ._native import Session

_DAEMON = "raycastd"


class Unset(int):
    """A default that can be told from the same number when a caller gives that."""


DEFAULT_PATIENCE = Unset(60)


class Route(NamedTuple):
    """What a client is pickled as. It names the files that hold secrets, and holds none."""

    address: str
    token_file: str | None = None
    tls_ca: str | None = None
    tls_name: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    patience: float = 60
    #: The flags of a private daemon; `None` for a shared one.
    private: tuple[str, ...] | None = None

    def open(self, token: str | None = None, *, waits: bool = False) -> Session:
        """Connects; if it `waits`, for up to its patience.

        Where a private daemon is out of reach, it starts another like it.
        """
        if self.private is not None:
            try:
                return Session.connect(self.address, None, None, self.patience, False)
            except UnavailableError:
                return start_daemon(self.private)
        if token is None:
            token = _read(self.token_file, "RAYCASTD_TOKEN_FILE")
        authority = _read(self.tls_ca, "RAYCASTD_TLS_CA")
        name = self.tls_name or os.environ.get("RAYCASTD_TLS_NAME") or None
        certificate = _read(self.client_cert, "RAYCASTD_CLIENT_CERT")
        key = _read(self.client_key, "RAYCASTD_CLIENT_KEY")
        if (certificate is None) != (key is None):
            raise ValueError("client_cert and client_key go together")
        identity = None if certificate is None or key is None else (certificate, key)
        tls = (authority, name, identity)
        return Session.connect(
            self.address, token, None if tls == (None,) * 3 else tls, self.patience, waits
        )


def start_daemon(flags: tuple[str, ...]) -> Session:
    """Starts a private daemon."""
    return Session.local(_program(), flags)


def _program() -> str:
    """The daemon that was installed with this package, whether or not it is on the PATH."""
    site = Path(__file__).parent.parent
    # Where `pip install --target` puts programs, which is not where it records them.
    places = [site / "bin" / _DAEMON]
    for distribution in metadata.distributions(name="raycastd", path=[str(site)]):
        places += [site / file for file in distribution.files or () if file.name == _DAEMON]
    return next((str(place) for place in places if place.is_file()), _DAEMON)


def _read(path: str | None, variable: str) -> str | None:
    path = path or os.environ.get(variable)
    # A decoding error would carry the secret's bytes.
    return Path(path).read_text(encoding="utf-8", errors="replace") if path else None
