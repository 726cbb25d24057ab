"""Fit a network to groups of rows, of which one or more are right."""

from collections.abc import Sequence

import numpy as np

from prefect_skillweaver.router.network import Array, Network

Group = tuple[Array, Array]
"""The features of each option, and 1 for each option that is right."""


def fit(groups: Sequence[Group], *, hidden: int, epochs: int, dropout: float, binary: bool = False) -> Network:
    """AdamW on the softmax within each group or, if `binary`, on each row's own yes or no."""
    random = np.random.default_rng(0)
    width, batch = groups[0][0].shape[1], 32
    shapes = ((width, hidden), (hidden,), (hidden,))
    parts = [
        random.normal(0, spread, shape).astype(np.float32)
        for spread, shape in zip((0.03, 0.01, 0.1), shapes, strict=True)
    ]
    means, squares = [0 * part for part in parts], [0 * part for part in parts]
    batches = [
        order
        for _ in range(epochs)
        for order in np.array_split(random.permutation(len(groups)), len(groups) // batch + 1)
    ]
    for step, order in enumerate(batches, 1):
        rows = np.concatenate([groups[at][0] for at in order], dtype=np.float32)
        right = np.concatenate([groups[at][1] for at in order])
        sizes = np.array([len(groups[at][1]) for at in order])
        # The options of a group lose the same features, or the loss of one would itself tell them apart.
        rows *= np.repeat(
            (random.random((len(order), width), np.float32) > dropout) / np.float32(1 - dropout), sizes, axis=0
        )
        active = np.maximum(rows @ parts[0] + parts[1], 0)
        scores = active @ parts[2]
        error = 0.5 + 0.5 * np.tanh(scores / 2) - right if binary else _softmax_error(scores, right, sizes)
        error = (error / len(order)).astype(np.float32)
        back = np.outer(error, parts[2]) * (active > 0)
        rate = 4e-3 * (1 - step / len(batches))
        for part, mean, square, slope in zip(
            parts, means, squares, (rows.T @ back, back.sum(axis=0), error @ active), strict=True
        ):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope + 1e-12 - square)
            part -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-4) + 0.1 * part)
    return Network(*parts)


def _softmax_error(scores: Array, right: Array, sizes: np.ndarray) -> Array:
    starts = np.cumsum(sizes) - sizes
    odds = np.exp(np.maximum(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes), -30))
    everyone, rightful = (share / np.repeat(np.add.reduceat(share, starts), sizes) for share in (odds, odds * right))
    return np.asarray(everyone - rightful, np.float32)
