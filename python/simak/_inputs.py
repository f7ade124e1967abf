"""Tells one input from a list of them."""

from collections.abc import Iterable, Set
from numbers import Number
from typing import Any

from simak.errors import BadTypeError


def many(task: str, given: Any) -> Iterable[Any] | None:
    """The inputs, or None if `given` is only one. What is neither counts as one, which the engine then refuses."""
    if isinstance(given, str | bytes | bytearray | dict):
        return None
    if isinstance(given, Set) or hasattr(given, "columns"):
        raise BadTypeError(f"expected a list of inputs or one column, not {type(given).__name__}")
    inputs = _plain(given)
    if isinstance(inputs, list | tuple | range):
        return None if inputs and _is_part(task, _plain(inputs[0])) else inputs
    return inputs if isinstance(inputs, Iterable) and not isinstance(inputs, str) else None


def _plain(value: Any) -> Any:
    """An array, a tensor or a column, as Python's own values."""
    convert = getattr(value, "tolist", None) or getattr(value, "to_pylist", None)
    return convert() if convert else value


def _is_part(task: str, first: object) -> bool:
    """Whether `first` is a token id, a message or a timestep."""
    if isinstance(first, list | tuple):
        return task == "predict" and bool(first) and isinstance(first[0], Number)
    return "role" in first if isinstance(first, dict) else isinstance(first, Number if task == "predict" else int)
