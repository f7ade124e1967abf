"""The engine's CPU kernels on their own.

They take float32 NumPy arrays, or CPU tensors that speak DLPack, such as PyTorch's, and return the kind that the first
argument is. They give no gradients. `threads` is by default all the cores that the process may use.
"""

import os
import sys
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np

from simak import _core
from simak.errors import BadRequestError, BadTypeError
from simak.results import Floats

__all__ = ["attention", "rms_norm", "rope"]

Array = TypeVar("Array")


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    window: int | None = None,
    scale: float | None = None,
    precision: Literal["f32", "bf16"] = "f32",
    threads: int = 0,
) -> Array:
    """softmax(scale * q @ k.T) @ v, on [..., heads, tokens, size]. The default `scale` is 1 / sqrt(size).

    k and v may have fewer heads than q: each then serves as many consecutive heads of q. With `window`, a query sees
    the keys that are less than that far from it. Under either mask, the queries are the last of the keys' positions,
    as in decoding with a cache. `precision` is that of the two products.
    """
    queries, keys, values = _floats("q", q), _floats("k", k), _floats("v", v)
    packed = _by_token("q", queries), _by_token("k", keys), _by_token("v", values)
    if not queries.shape[:-3] == keys.shape[:-3] == values.shape[:-3]:
        raise BadRequestError(f"q, k and v need the same batch axes: {queries.shape}, {keys.shape}, {values.shape}")
    y = np.empty((*packed[0].shape[:-1], values.shape[-1]), np.float32)
    _kernels(precision, threads).attention(*packed, {"causal": causal, "window": window, "scale": scale}, y)
    return _like(q, _by_head(y, queries))


def rope(x: Array, positions: Any = None, *, theta: float = 10000.0, threads: int = 0) -> Array:
    """Rotary position embedding on [..., heads, tokens, size], as in Llama: values i and i + size / 2 turn together.

    `positions` are integers, [tokens] or [..., tokens]. The default counts from 0.
    """
    heads = _floats("x", x)
    packed, tokens = _by_token("x", heads), heads.shape[-2]
    at = np.arange(tokens) if positions is None else np.asarray(positions)
    if at.shape not in ((tokens,), (*heads.shape[:-3], tokens)):
        raise BadRequestError(f"positions of shape {at.shape} do not fit x, which is {heads.shape}")
    y = np.empty(packed.shape, np.float32)
    _kernels("f32", threads).rope(packed, at.ravel(), theta, y)
    return _like(x, _by_head(y, heads))


def rms_norm(x: Array, weight: Array | None = None, *, eps: float = 1e-6, threads: int = 0) -> Array:
    """x / sqrt(mean(x ** 2) + eps) * weight, over the last axis."""
    rows = _floats("x", x)
    if rows.ndim == 0:
        raise BadRequestError("x needs at least one axis")
    scales = np.empty(0, np.float32) if weight is None else _floats("weight", weight)
    if weight is not None and scales.shape != rows.shape[-1:]:
        raise BadRequestError(f"a weight of shape {scales.shape} does not fit x, which is {rows.shape}")
    y = np.empty(rows.shape, np.float32)
    _kernels("f32", threads).rms_norm(_packed(rows), rows.shape[-1], _packed(scales), eps, y)
    return _like(x, y)


def _kernels(precision: str, threads: int) -> _core.Ops:
    return _kernels_in(os.getpid(), precision, threads)


@lru_cache(maxsize=4, typed=True)
def _kernels_in(process: int, precision: str, threads: int) -> _core.Ops:
    """A forked process needs threads of its own."""
    return _core.Ops(precision, threads)


def _floats(name: str, given: Any) -> Floats:
    if not hasattr(given, "__dlpack__"):
        raise BadTypeError(f"{name}: expected an array or a tensor, not {type(given).__name__}")
    try:
        array = np.asarray(given) if isinstance(given, np.ndarray) else np.from_dlpack(given)
    except (BufferError, RuntimeError) as error:
        raise BadTypeError(f"{name} must be a float32 tensor on the CPU that needs no gradient: {error}") from None
    if array.dtype != np.float32:
        raise BadTypeError(f"{name}: expected float32, not {array.dtype}")
    return array


def _packed(array: Floats) -> Floats:
    return np.require(array, requirements=("C", "A"))


def _by_token(name: str, array: Floats) -> Floats:
    """As [batch, tokens, heads, size], which takes no copy if the heads were split from rows of that order."""
    if array.ndim < 3 or array.size == 0:
        raise BadRequestError(f"{name} must be [..., heads, tokens, size] and not empty, but is {array.shape}")
    heads, tokens, size = array.shape[-3:]
    return _packed(array.swapaxes(-3, -2)).reshape(-1, tokens, heads, size)


def _by_head(y: Floats, original: Floats) -> Floats:
    return y.reshape(*original.shape[:-3], *y.shape[1:]).swapaxes(-3, -2)


def _like(given: Any, y: Floats) -> Any:
    if isinstance(given, np.ndarray):
        return y
    if (torch := sys.modules.get("torch")) and isinstance(given, torch.Tensor):
        return torch.from_dlpack(y)
    return given.__array_namespace__().from_dlpack(y) if hasattr(given, "__array_namespace__") else y
