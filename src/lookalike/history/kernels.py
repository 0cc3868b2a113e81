"""The CPU kernels of the online filter: a hash table of entries, and the loops that read and update them.

An entry belongs to one value of one group. Its numbers are the SHARED ones, then PER_OUTCOME for each outcome.
"""

from typing import Any

import numpy as np

from lookalike.compute.kernels import at, coming, inlined, kernel, prefetch, put
from lookalike.core.arrays import Array
from lookalike.core.batches import MISSING, UNKNOWN

COUNT, RECENT_COUNT, LAST_SEEN, FIRST_SEEN, SHARED = range(5)
MEAN, VARIANCE, HITS, RECENT_HITS, PER_OUTCOME = range(5)
"""A group's features have the same places. There the times are ages, and the hits are smoothed rates."""

NUMBER, OWNER, FIELD, PLACE, SIDE = range(5)
"""The columns of a plan, which has a row for each group: the group's number, the positions of its two columns, where
its features start, and which of the sums it adds to. -1 means none."""
SUMS = 4
"""A row's features start, for each outcome, with the sum of all means, of the user's, of the ad's, and of variances."""

EMPTY = -1
LIST_VALUES = 4
"""How many values of a list count, from its start."""
RECENT_RATE = np.log(2) / 1.5
"""Recent counts have a half-life of a day and a half."""
PSEUDO_INFORMATION = 1.5
"""A rate is smoothed with as many typical rows as have this sum of p (1 - p): 6 rows at 50%, and 32 at 5%."""
MAX_LOGIT = 30.0
ZERO = np.float32(0)
ONE = np.float32(1)


@inlined
def _key(group: int, owner: int, value: int) -> np.uint64:
    """Returns a 64-bit hash: SplitMix64's finalizer, of both codes and an odd multiple of the group's number."""
    key = (np.uint64(owner) << np.uint64(32) | np.uint64(value)) + np.uint64(group) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ key >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ key >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return key ^ key >> np.uint64(31)


@inlined
def _slot(slots: Array, keys: Array, key: np.uint64) -> np.uint64:
    """Returns the slot that holds the key's entry, or the empty one where it belongs."""
    mask = np.uint64(len(slots) - 1)
    slot = key & mask
    while slots[slot] != EMPTY and at(keys, slots[slot]) != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def fill_slots(slots: Array, keys: Array) -> None:
    """Enters distinct keys into empty `slots`, whose number is a power of two."""
    for entry in range(len(keys)):
        slots[_slot(slots, keys, keys[entry])] = entry


@kernel
def keys_of(codes: Array, bounds: Array, rows: int, plan: Array) -> tuple[Array, Array]:
    """Returns the keys of each row in each group, and the bounds between them. `codes` are the joined columns'.

    Zero stands for a value without a history: an unknown one, or any of a missing id.
    """
    size = 0
    for group in range(len(plan)):
        field = plan[group, FIELD]
        size += rows if field < 0 else bounds[(field + 1) * rows] - bounds[field * rows]
    keys = np.zeros(size, np.uint64)
    ends = np.zeros(rows * len(plan) + 1, np.int64)
    filled = 0
    for row in range(rows):
        for group in range(len(plan)):
            owner_field = plan[group, OWNER]
            owner = MISSING + 1 if owner_field < 0 else at(codes, at(bounds, owner_field * rows + row))
            field = plan[group, FIELD]
            start = 0 if field < 0 else at(bounds, field * rows + row)
            end = 1 if field < 0 else min(at(bounds, field * rows + row + 1), start + LIST_VALUES)
            for position in range(start, end):
                value = MISSING if field < 0 else at(codes, position)
                has_history = (owner > MISSING) & (value != UNKNOWN)
                put(keys, filled, _key(plan[group, NUMBER], owner, value) * np.uint64(has_history))
                filled += 1
            put(ends, row * len(plan) + group + 1, filled)
    return keys[:filled], ends


@inlined
def _prefetch_slot(slots: Array, wanted: Array, position: int) -> None:
    slot: Any = np.int64(coming(wanted, position) & np.uint64(len(slots) - 1))
    prefetch(slots, slot, 1)


@kernel
def find_entries(slots: Array, keys: Array, wanted: Array) -> Array:
    """Returns the entry of each wanted key, or EMPTY."""
    entries = np.empty(len(wanted), np.int32)
    for position in range(len(wanted)):
        _prefetch_slot(slots, wanted, position)
        entries[position] = slots[_slot(slots, keys, wanted[position])]
    return entries


@kernel
def add_entries(
    slots: Array, keys: Array, groups: Array, size: int, wanted: Array, ends: Array, count: int
) -> tuple[Array, int]:
    """Returns the same, and the new number of entries, after adding the keys that are new. There must be room."""
    entries = np.full(len(wanted), EMPTY, np.int32)
    for bag in range(len(ends) - 1):
        for position in range(ends[bag], ends[bag + 1]):
            _prefetch_slot(slots, wanted, position)
            key = at(wanted, position)
            if key == 0:
                continue
            slot = _slot(slots, keys, key)
            if slots[slot] == EMPTY:
                slots[slot] = size
                keys[size] = key
                groups[size] = bag % count
                size += 1
            put(entries, position, slots[slot])
    return entries, size


@inlined
def _decay(rate: float, elapsed: np.float32) -> np.float32:
    """Returns exp(-rate elapsed). Most groups never forget, and are spared the exponential."""
    return np.float32(np.exp(-np.float32(rate) * elapsed)) if rate else ONE


@inlined
def _add(flat: Array, position: int, value: Any) -> None:
    put(flat, position, at(flat, position) + value)


@kernel
def read(
    table: Array, entries: Array, ends: Array, plan: Array, priors: Array, rates: Array, base_rate: Array, now: float,
    features: Array,
) -> None:  # fmt: skip
    """Writes each row's features, as they are at the time `now`, into zeros."""
    stored = table.reshape(-1)
    found = features.reshape(-1)
    width = table.shape[1]
    for outcome, usual in enumerate(base_rate):
        own = SHARED + outcome * PER_OUTCOME
        pseudo_rows = np.float32(PSEUDO_INFORMATION) / (usual * (ONE - usual))
        for row in range(len(features)):
            sums = row * features.shape[1] + outcome * SUMS
            for group in range(len(plan)):
                prior = priors[np.uint64(plan[group, NUMBER]), outcome]
                rate = at(rates, plan[group, NUMBER])
                is_shown = plan[group, PLACE] >= 0
                start = at(ends, row * len(plan) + group)
                end = at(ends, row * len(plan) + group + 1)

                # Sums over the group's values. `removed` is how much of the prior variance their rows have removed.
                mean = ZERO
                removed = ZERO
                count = ZERO
                recent_count = ZERO
                hits = ZERO
                recent_hits = ZERO
                last_seen = ZERO
                first_seen = ZERO
                for position in range(start, end):
                    prefetch(stored, coming(entries, position) * width, 1)
                    if at(entries, position) == EMPTY:
                        continue
                    entry = at(entries, position) * width
                    elapsed = max(np.float32(now) - at(stored, entry + LAST_SEEN), ZERO)
                    kept = _decay(rate, elapsed)
                    mean += kept * at(stored, entry + own + MEAN)
                    removed += kept * kept * (prior - at(stored, entry + own + VARIANCE))
                    if is_shown:
                        recent = _decay(RECENT_RATE, elapsed)
                        last_seen = min(last_seen, elapsed) if count else elapsed
                        first_seen = max(first_seen, np.float32(now) - at(stored, entry + FIRST_SEEN))
                        count += at(stored, entry + COUNT)
                        recent_count += recent * at(stored, entry + RECENT_COUNT)
                        hits += at(stored, entry + own + HITS)
                        recent_hits += recent * at(stored, entry + own + RECENT_HITS)

                share = ONE
                if end - start > 1:
                    share /= np.float32(end - start)
                    mean *= np.sqrt(share)
                variance = prior - share * removed
                _add(found, sums, mean)
                if plan[group, SIDE] > 0:
                    _add(found, sums + plan[group, SIDE], mean)
                _add(found, sums + SUMS - 1, variance)
                if not is_shown:
                    continue
                place = row * features.shape[1] + plan[group, PLACE]
                put(found, place + COUNT, share * count)
                put(found, place + RECENT_COUNT, share * recent_count)
                put(found, place + LAST_SEEN, last_seen)
                put(found, place + FIRST_SEEN, first_seen)
                put(found, place + own + MEAN, mean)
                put(found, place + own + VARIANCE, variance / prior)
                put(found, place + own + HITS, (share * hits + pseudo_rows * usual) / (share * count + pseudo_rows))
                recent_rate = (share * recent_hits + pseudo_rows * usual) / (share * recent_count + pseudo_rows)
                put(found, place + own + RECENT_HITS, recent_rate)


@kernel
def learn(
    table: Array, entries: Array, ends: Array, priors: Array, rates: Array, base_rate: Array, labels: Array,
    time: Array, row_weight: Array,
) -> None:  # fmt: skip
    """Takes one step of assumed-density filtering for each row and outcome, and counts the row once."""
    groups = len(rates)
    outcomes = len(base_rate)
    base_logit = np.log(base_rate / (1 - base_rate))
    stored = table.reshape(-1)
    width = table.shape[1]
    # Where one row's entries start, and their weights in its logit.
    starts = np.empty(groups * LIST_VALUES, np.int64)
    weights = np.empty(groups * LIST_VALUES, np.float32)
    for row in range(len(time)):
        now = time[row]
        values = 0
        for group in range(groups):
            start = at(ends, row * groups + group)
            end = at(ends, row * groups + group + 1)
            for position in range(start, end):
                prefetch(stored, coming(entries, position) * width, 1)
                if at(entries, position) == EMPTY:
                    continue
                entry = at(entries, position) * width
                put(starts, values, entry)
                put(weights, values, ONE if end - start == 1 else ONE / np.sqrt(np.float32(end - start)))
                values += 1
                is_new = at(stored, entry + COUNT) == 0
                if is_new:
                    put(stored, entry + LAST_SEEN, now)
                    put(stored, entry + FIRST_SEEN, now)
                elapsed = max(now - at(stored, entry + LAST_SEEN), ZERO)
                kept = ZERO if is_new else _decay(rates[group], elapsed)
                recent = _decay(RECENT_RATE, elapsed)
                _add(stored, entry + COUNT, ONE)
                put(stored, entry + RECENT_COUNT, recent * at(stored, entry + RECENT_COUNT) + ONE)
                _add(stored, entry + LAST_SEEN, elapsed)
                for outcome in range(outcomes):
                    own = entry + SHARED + outcome * PER_OUTCOME
                    prior = priors[group, outcome]
                    put(stored, own + MEAN, kept * at(stored, own + MEAN))
                    put(stored, own + VARIANCE, prior + kept * kept * (at(stored, own + VARIANCE) - prior))
                    _add(stored, own + HITS, labels[row, outcome])
                    put(stored, own + RECENT_HITS, recent * at(stored, own + RECENT_HITS) + labels[row, outcome])

        for outcome in range(outcomes):
            own = SHARED + outcome * PER_OUTCOME
            logit = base_logit[outcome]
            variance = ZERO
            for value in range(values):
                logit += weights[value] * at(stored, starts[value] + own + MEAN)
                variance += weights[value] * weights[value] * at(stored, starts[value] + own + VARIANCE)
            p = 1 / (1 + np.exp(-min(max(logit, -MAX_LOGIT), MAX_LOGIT)))
            damping = row_weight[row] / (1 + row_weight[row] * p * (1 - p) * variance)
            step = np.float32((labels[row, outcome] - p) * damping)
            curvature = np.float32(p * (1 - p) * damping)
            for value in range(values):
                gain = weights[value] * at(stored, starts[value] + own + VARIANCE)
                _add(stored, starts[value] + own + MEAN, gain * step)
                _add(stored, starts[value] + own + VARIANCE, -gain * gain * curvature)
