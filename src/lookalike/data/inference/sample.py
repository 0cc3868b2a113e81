"""A sample of a table's rows, from all over its files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lookalike.core.arrays import Array, bounds_of
from lookalike.core.errors import InputError
from lookalike.data.parsing import cells
from lookalike.data.parsing.arrow_types import is_list
from lookalike.data.parsing.source import Chunk, Source

SAMPLE_ROWS = 200_000
"""Enough for 200 clicks at a click rate of 0.1%."""

MIN_REPEATS = 20
"""With fewer repeated ids, nothing tells whether a column stays the same for an id."""


@dataclass
class SampledChunk(Source):
    """Some rows of a file. Messages about them name their places in that file."""

    file: Source
    rows: Array
    raw: list[pa.Array]

    def __post_init__(self) -> None:
        self.name = self.file.name
        self.columns = self.file.columns

    def chunks(self) -> Iterator[Chunk]:
        yield self.rows, self.raw

    def places(self, rows: Sequence[int]) -> list[str]:
        return self.file.places(rows)

    def note(self, sentence: str) -> None:
        """Says nothing, since counts in a sample would mislead. The run names them."""

    def filtered(self, kept: Array) -> Self:
        if kept.all():
            return self
        return replace(self, rows=self.rows[kept], raw=[column.filter(kept) for column in self.raw])


class Sample:
    """Holds one in `stride` of a table's rows."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.source = sources[0]
        self.parts: list[SampledChunk] = []
        self.stride = 1
        self._texts: dict[str, pd.Series] = {}
        self._repeats: dict[str, tuple[Array, Array]] = {}
        size = 0
        for source in sources:
            for rows, raw in source.chunks():
                self.parts.append(self._thinned(SampledChunk(source, rows, raw)))
                size += len(self.parts[-1].rows)
                while size > SAMPLE_ROWS:
                    self.stride *= 2
                    self.parts = [self._thinned(part) for part in self.parts]
                    size = len(self)
        if not size:
            raise InputError(f"{self.source.name} has no rows.")

    def _thinned(self, part: SampledChunk) -> SampledChunk:
        return part.filtered(pd.util.hash_array(part.rows) % self.stride == 0)

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self.parts)

    @property
    def columns(self) -> list[str]:
        return [name.strip() for name in self.source.columns]

    def filtered(self, kept: Array) -> Sample:
        bounds = bounds_of(np.array([len(part.rows) for part in self.parts]))
        masks = np.split(kept, bounds[1:-1])
        return Sample([part.filtered(mask) for part, mask in zip(self.parts, masks, strict=True)])

    def name_of(self, column: str) -> str | None:
        """Returns the column's name as the file spells it, or None if there is no such column."""
        position = self.source.position(column)
        return None if position is None else self.columns[position]

    def is_list(self, column: str) -> bool:
        return any(is_list(part.raw[part.required_position(column)]) for part in self.parts)

    def text(self, column: str) -> pd.Series:
        """Returns each cell as clean text. A list's values are joined by |."""
        if column not in self._texts:
            try:
                texts = [_as_text(part.raw[part.required_position(column)]) for part in self.parts]
            except cells.BadCells as bad:
                raise InputError(f"{self.source.name}, column {column!r}: some cells {bad.problem}.") from None
            self._texts[column] = pa.chunked_array(texts, pa.string()).to_pandas()
        return self._texts[column]

    def follows(self, column: str, key: str) -> bool | None:
        """Returns whether rows with the same key nearly always have the same value, or None if too few keys repeat."""
        if key not in self._repeats:
            self._repeats[key] = _repeats(self.text(key))
        earlier, later = self._repeats[key]
        if len(later) < MIN_REPEATS:
            return None
        positions, spellings = pd.factorize(self.text(column))
        codes = cells.folded(as_cells(pd.Series(spellings))).dictionary_encode().indices.to_numpy()[positions]
        changes = (codes[earlier] != codes[later]).mean()
        changes_by_chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
        return bool(changes <= 0.1 * changes_by_chance)


def _repeats(key: pd.Series) -> tuple[Array, Array]:
    """Returns pairs of positions: a row with a key, and the next row with the same one."""
    codes = pd.factorize(key)[0]
    filled = np.flatnonzero(key != "")
    order = filled[np.argsort(codes[filled], kind="stable")]
    is_same = np.diff(codes[order]) == 0
    return order[:-1][is_same], order[1:][is_same]


def _as_text(raw: pa.Array) -> pa.Array:
    if is_list(raw):
        return pc.binary_join(cells.lists(raw, "|").cast(pa.list_(pa.string())), "|")
    return cells.categories(raw).dictionary_decode()


def as_cells(values: pd.Series) -> pa.Array:
    """Returns a sample's text as cells that the parsers take."""
    converted = pa.array(values, pa.string())
    return converted.combine_chunks() if isinstance(converted, pa.ChunkedArray) else converted
