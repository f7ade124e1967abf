"""simak.ops against the formulas, in float64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import simak as package
from simak import ops


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def attention(q, k, v, causal=False, window=None, scale=None):
    k, v = (np.repeat(x.astype(float), q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    queries, keys = scores.shape[-2:]
    behind = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    scores[..., (causal & (behind < 0)) | (abs(behind) >= (window or np.inf))] = -np.inf
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize(
    "options",
    [{}, {"causal": True}, {"window": 5}, {"causal": True, "window": 270, "scale": -0.1}, {"window": 2**31 - 1}],
    ids=str,
)
@pytest.mark.parametrize(
    ("batch", "heads", "kv_heads", "queries", "keys", "size", "value_size"),
    [
        ((), 1, 1, 1, 1, 1, 1),
        ((3,), 6, 2, 33, 33, 7, 19),
        ((2, 2), 4, 1, 1, 700, 64, 64),
        ((1,), 2, 2, 300, 530, 300, 8),
    ],
)
def test_attention(batch, heads, kv_heads, queries, keys, size, value_size, options):
    q, k = random(*batch, heads, queries, size), 2 * random(*batch, kv_heads, keys, size)
    v = random(*batch, kv_heads, keys, value_size)[..., ::-1, :]
    for x in (q, k, v):
        x.flags.writeable = False
    expected, found = attention(q, k, v, **options), ops.attention(q, k, v, **options, threads=3)
    assert (found.shape, found.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(found, expected, atol=5e-5)
    np.testing.assert_array_equal(ops.attention(q, k, v, **options, threads=1), found)
    rounded = ops.attention(q, k, v, **options, precision="bf16")
    assert np.linalg.norm(rounded - expected) < 2**-6 * np.linalg.norm(expected)


def test_cross_attention_may_have_more_queries_than_keys():
    q, k = random(2, 40, 8), random(2, 3, 8)
    np.testing.assert_allclose(ops.attention(q, k, k), attention(q, k, k), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1, 2), (2, 3, 5, 18), (2, 2, 1100, 64)])
@pytest.mark.parametrize("own_positions", [False, True])
def test_rope(shape, own_positions):
    x, half = random(*shape), shape[-1] // 2
    given = np.random.default_rng(0).integers(0, 900, (*shape[:-3], shape[-2])) if own_positions else None
    angles = (given if own_positions else np.arange(shape[-2]))[..., None, :, None] * 500.0 ** -(np.arange(half) / half)
    turned = (x[..., :half] + 1j * x[..., half:]) * np.exp(1j * angles)
    # The angles are float32, as those of `transformers` are.
    np.testing.assert_allclose(ops.rope(x, given, theta=500), np.concatenate([turned.real, turned.imag], -1), atol=1e-3)
    np.testing.assert_array_equal(x, random(*shape))


@pytest.mark.parametrize("shape", [(1,), (3, 17), (2, 300, 576)])
def test_rms_norm(shape):
    x, weight = random(*shape), random(shape[-1])
    expected = x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True) + 0.1)
    np.testing.assert_allclose(ops.rms_norm(x, eps=0.1), expected, rtol=1e-5)
    np.testing.assert_allclose(ops.rms_norm(np.asfortranarray(x), weight, eps=0.1), expected * weight, rtol=1e-5)


def test_a_tensor_of_another_library_goes_through_dlpack():
    class Tensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        def __array_namespace__(self):
            return Tensor

        from_dlpack = staticmethod(lambda given: Tensor(np.from_dlpack(given)))

    x = random(2, 9, 4)
    found = ops.attention(*[Tensor(x)] * 3)
    assert isinstance(found, Tensor)
    np.testing.assert_array_equal(np.from_dlpack(found), ops.attention(x, x, x))


def test_threads_take_turns():
    inputs = [random(2, tokens, 16) for tokens in range(100, 140)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(lambda x: ops.attention(x, x, x), inputs), strict=True):
            np.testing.assert_array_equal(found, ops.attention(x, x, x))


X = random(2, 4, 5, 6)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.attention(X.tolist(), X, X), TypeError, "q: expected an array"),
        (lambda: ops.attention(X, X.astype(float), X), TypeError, "k: expected float32, not float64"),
        (lambda: ops.attention(X, X, X.astype(">f4")), TypeError, "v: expected float32"),
        (lambda: ops.attention(X[0, 0], X, X), ValueError, "heads, tokens, size"),
        (lambda: ops.attention(X, X[:, :, :0], X[:, :, :0]), ValueError, "not empty"),
        (lambda: ops.attention(X, X[:1], X[:1]), ValueError, "batch"),
        (lambda: ops.attention(X, X[:, :3], X[:, :3]), ValueError, "4 heads of q"),
        (lambda: ops.attention(X, X[:, :2], X), ValueError, "number of heads"),
        (lambda: ops.attention(X, X[..., :5], X), ValueError, "head size"),
        (lambda: ops.attention(X, X, X[:, :, :4]), ValueError, "number of tokens"),
        (lambda: ops.attention(X, X[:, :, :4], X[:, :, :4], causal=True), ValueError, "as many keys"),
        (lambda: ops.attention(X, X, X, window=0), ValueError, "window"),
        (lambda: ops.attention(X, X, X, causal="no"), TypeError, "causal"),
        (lambda: ops.attention(X, X, X, scale=np.nan), ValueError, "scale"),
        (lambda: ops.attention(X, X, X, threads=-1), ValueError, "threads"),
        (lambda: ops.attention(X, X, X, precision="int4"), package.UnsupportedError, "f32 or bf16"),
        (lambda: ops.rope(X[..., :5]), ValueError, "pairs"),
        (lambda: ops.rope(X, [0, 1]), ValueError, "positions"),
        (lambda: ops.rope(X, np.arange(5.0)), TypeError, "positions"),
        (lambda: ops.rope(X, theta=0), ValueError, "theta"),
        (lambda: ops.rms_norm(X, X[0, 0, 0, :5]), ValueError, "weight"),
        (lambda: ops.rms_norm(X[..., :0]), ValueError, "empty"),
        (lambda: ops.rms_norm(np.array(1, np.float32)), ValueError, "axis"),
        (lambda: ops.rms_norm(X, eps=-1), ValueError, "negative"),
    ],
)
def test_what_is_wrong_is_named(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, package.Error)
