"""Made-up ids and clicks at two shapes, and how a library is timed on them. It needs only NumPy."""

import json
import resource
import time
import timeit
from dataclasses import dataclass

import numpy as np

DIM = 16
HIDDEN = (256, 128, 64)
RATE = 0.003
CROSS_LAYERS = 2
CROSS_WIDTH = 8
WARM_STEPS = 3
TEST_ROWS = 32_768


@dataclass(frozen=True)
class Shape:
    """`sizes` are the fields' numbers of ids."""

    sizes: tuple[int, ...]
    batch_size: int

    def rows(self, count, seed=0):
        """Ids [fields, rows], and labels that follow single ids and pairs of fields, whatever the seed."""
        effects = np.random.default_rng(0)
        random = np.random.default_rng([1, seed])
        ids = np.stack([log_uniform(random, size, count) for size in self.sizes])
        own, paired = (
            [effects.normal(0, spread, size)[column] for size, column in zip(self.sizes, ids, strict=True)]
            for spread in (0.3, 0.6)
        )
        logit = sum(own) + sum(first * second for first, second in zip(paired[::2], paired[1::2], strict=False))
        return ids, (random.logistic(size=count) < logit - 1.5).astype(np.int8)


SHAPES = {
    "small": Shape((6000, 2, 7, 21, 3400, 50, 4000, 80, 440), 1024),
    "large": Shape((10**6, 400_000, 60_000, 9000, 8000, 7000, 5000, 5000, 3000, 2000, 500, *range(4, 70, 6)), 4096),
}


def log_uniform(random, size, count):
    return ((size + 1.0) ** random.random(count)).astype(np.int64) - 1


def measure(build, shape, steps):
    """Prints a library's figures as JSON. `build(ids, label)` gives `step(rows)` and `predict(rows)`, for slices.

    Prediction is by batches or in one call, whichever the library does faster.
    """
    size = shape.batch_size
    trained = (WARM_STEPS + steps) * size
    ids, label = shape.rows(trained + TEST_ROWS)
    step, predict = build(ids, label)

    def speed(work, starts):
        times = []
        for start in starts:
            started = time.perf_counter()
            results.append(work(slice(start, start + size)))
            times.append(time.perf_counter() - started)
        return size / np.median(times[WARM_STEPS:])

    results = []
    figures = {"training": speed(step, range(0, trained, size))}
    results = []
    in_batches = speed(predict, range(trained, len(label), size))
    at_once = TEST_ROWS / min(timeit.repeat(lambda: predict(slice(trained, None)), number=1, repeat=2))
    figures["prediction"] = max(in_batches, at_once)
    ranks = np.concatenate(results).argsort().argsort()
    clicks = int(label[trained:].sum())
    figures["auc"] = (ranks @ label[trained:] - clicks * (clicks - 1) / 2) / clicks / (TEST_ROWS - clicks)
    print(json.dumps(figures | {"megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000}))
