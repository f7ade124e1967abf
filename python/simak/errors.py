"""The exceptions that simak raises. Each message names the cause."""

import re

from simak.options import KEYWORDS


class Error(Exception):
    """The base of them all."""

    index: int | None = None
    """Which input of a list failed, counted from 0."""


class BadRequestError(Error, ValueError):
    """An input or a setting is wrong."""


class BadTypeError(BadRequestError, TypeError):
    """A value has the wrong type or dtype, or a keyword is unknown."""


class BadCheckpointError(Error):
    """The model's files are missing, damaged or inconsistent."""


class UnsupportedError(Error):
    """The request is valid, but simak or this model does not do it."""


class OverloadedError(Error):
    """The work does not fit in the memory that there is."""


class TransferError(Error, OSError):
    """The network or the disk failed."""


class DeviceError(Error):
    """The device failed."""


class CancelledError(Error):
    """The model or the stream has been closed."""


class ForkError(Error, RuntimeError):
    """A model was used in a forked child of the process that loaded it."""


def with_keywords(message: str) -> str:
    """The engine's messages name the command's options, such as --max-tokens."""

    def keyword(option: re.Match[str]) -> str:
        name = option[1].replace("-", "_")
        return f"`{name}`" if name in KEYWORDS else option[0]

    return re.sub(r"(?<![^ (])--([a-z][a-z0-9-]*)", keyword, message)
