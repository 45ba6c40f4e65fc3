"""Counting tokens, chunk by chunk."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Tally:
    """Counts tokens chunk by chunk. Past twice `capacity` distinct ones, it forgets the rarest."""

    def __init__(self, capacity: int | None = None) -> None:
        self.capacity = capacity
        self.total = 0
        self._parts = [pa.table({"token": pa.array([], pa.large_string()), "count": pa.array([], pa.int64())})]

    def add(self, codes: np.ndarray, tokens: pa.Array) -> None:
        self.add_counts(tokens, np.bincount(codes, minlength=len(tokens)))

    def add_counts(self, tokens: pa.Array, counts: np.ndarray) -> None:
        self.total += int(counts.sum())
        self._parts.append(pa.table({"token": tokens, "count": counts.astype(np.int64)}))
        if sum(map(len, self._parts[1:])) > max(len(self._parts[0]), 50_000):
            self._merge()

    def _merge(self) -> None:
        sums = pa.concat_tables(self._parts).group_by("token", use_threads=False).aggregate([("count", "sum")])
        self._parts = [pa.table({"token": sums["token"], "count": sums["count_sum"]})]
        if self.capacity and len(sums) > 2 * self.capacity:
            self._parts = [self._ranked()[: self.capacity + 1].combine_chunks()]

    def _ranked(self) -> pa.Table:
        return self._parts[0].sort_by([("count", "descending"), ("token", "ascending")])

    def result(self) -> tuple[pa.Array, np.ndarray, int]:
        """The tokens, most frequent first; their counts; and the count of missing values."""
        self._merge()
        ranked = self._ranked()
        tokens, counts = ranked["token"].combine_chunks(), ranked["count"].to_numpy()
        missing = pc.equal(tokens, "").to_numpy(zero_copy_only=False)
        return tokens.filter(~missing), counts[~missing], int(counts[missing].sum())


class Tallies:
    """The tally of each vocabulary, in one pass over a table. `bounded` ones keep to their vocabulary's `max_size`."""

    def __init__(self, bounded: bool) -> None:
        self.bounded, self.elapsed, self.memory = bounded, 0, np.inf
        self._tallies: dict[str, Tally] = {}

    def aging(self, elapsed: int, memory: float) -> Self:
        """Says by how many rows a growing vocabulary's unseen tokens age, and beyond which age they may go."""
        self.elapsed, self.memory = elapsed, memory
        return self

    def of(self, vocabulary: Any) -> Tally:
        if vocabulary.name not in self._tallies:
            self._tallies[vocabulary.name] = Tally(vocabulary.max_size if self.bounded else None)
        return self._tallies[vocabulary.name]

    def pop(self, vocabulary: Any) -> Tally:
        return self._tallies.pop(vocabulary.name)
