"""Array types and the few array operations that many parts need."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Weight = Array | float
"""How much each row counts, or one number for all."""
NO_ROWS = np.zeros(0, np.int64)


def sigmoid(logit: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.maximum(np.asarray(logit, np.float64), -700))))


def to_logit(probability: Array | float) -> Array:
    clipped = np.clip(np.asarray(probability, np.float64), 1e-12, 1 - 1e-12)
    return np.asarray(np.log(clipped) - np.log1p(-clipped))


def row_loss(label: Array, logit: Array) -> Array:
    """Returns each row's log loss."""
    return np.asarray(np.logaddexp(0.0, logit) - label * logit)


def each_row(weight: Weight, rows: Array) -> Array:
    """Returns a weight for each of the rows."""
    return np.broadcast_to(weight, len(rows))


def weighted_mean(values: Array, weight: Weight) -> float:
    return float(np.average(values, weights=each_row(weight, values)))


def chunks(index: Array, size: int) -> list[Array]:
    return [index[start : start + size] for start in range(0, len(index), size)]


def groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Yields each distinct key, ascending, with the positions that hold it, in order."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order])) + 1
    for positions in np.split(order, starts) if len(keys) else []:
        yield int(keys[positions[0]]), positions


def bounds_of(lengths: Array) -> Array:
    """Returns where each of consecutive runs starts, and where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def find(sorted_keys: Array, keys: Array) -> Array:
    """Returns each key's position, or len(sorted_keys) where it is absent."""
    if not len(sorted_keys):
        return np.zeros(len(keys), np.int64)
    positions = np.searchsorted(sorted_keys, keys)
    return np.where(sorted_keys.take(positions, mode="clip") == keys, positions, len(sorted_keys))


def compact(codes: Array) -> tuple[Array, Array]:
    """Returns the distinct codes, ascending, and each code's position among them."""
    if codes.max(initial=0) > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[codes]
