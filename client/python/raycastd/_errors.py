"""What a call can raise, besides `ValueError` and `TypeError` for a wrong argument."""


class Error(Exception):
    """A call failed. Retries that could have helped have already been made."""


class UnavailableError(Error, ConnectionError):
    """The daemon cannot be reached or started, or has no working device."""


class ExhaustedError(Error):
    """The call is past a limit, which the message names."""


class DeniedError(Error, PermissionError):
    """The daemon refused the caller."""
