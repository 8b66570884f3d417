"""Errors that a user can act on. Each message gives the cause and then the remedy."""


class DarwoError(Exception):
    """The command line prints these without a traceback, and exits with `exit_code`."""

    exit_code = 2


class InputError(DarwoError, ValueError):
    """A file, request, argument or setting is wrong."""


class TooLargeError(InputError):
    """The input is past a stated limit."""


class StoreError(DarwoError):
    """MLflow, the feature store or the disk failed."""


class RefusedError(DarwoError):
    """The input is sound, but acting on it would be unwise."""

    exit_code = 1
