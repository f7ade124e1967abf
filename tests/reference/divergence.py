"""The measures of the precision table, shared by the recorders and the tests."""

import numpy as np
from numpy.typing import ArrayLike


def mean_kl(reference: ArrayLike, other: ArrayLike) -> float:
    """Mean KL(reference || other) over rows of log-probabilities. Tokens left out of a row form one outcome."""
    p, q = (np.exp(np.asarray(rows, dtype=np.float64)) for rows in (reference, other))
    p, q = (np.column_stack([rows, 1 - rows.sum(axis=1)]) for rows in (p, q))
    # The rest is known only to float32's precision. Below that, the two sides count as equal.
    p[:, -1], q[:, -1] = np.maximum(p[:, -1], 1e-6), np.maximum(q[:, -1], 1e-6)
    p, q = np.maximum(p, 1e-300), np.maximum(q, 1e-300)
    # The terms q - p sum to zero, and cancel the first-order effect of rows that sum to 1 only nearly.
    return float((p * np.log(p / q) + q - p).sum(axis=1).mean())


def least_cosine(reference: ArrayLike, other: ArrayLike) -> float:
    """The lowest cosine between corresponding rows."""
    a, b = (np.asarray(rows, dtype=np.float64) for rows in (reference, other))
    return float(((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min())
