"""Errors that the command line shows without a traceback."""


class InputError(Exception):
    """User input cannot be used. The message names the cause and, if known, the fix."""


class CorruptDataError(InputError):
    """Stored data cannot be decoded."""


def format_validation_error(error: Exception) -> str:
    """Return the message of `error`, with msgspec's `$.table.key` paths written as `table.key`."""
    return str(error).replace("`$.", "`")
