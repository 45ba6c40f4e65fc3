import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, for Fibonacci hashing
_FEW = 400  # numbers, which a binary search finds before a hash table's several steps have started


class IntegerIndex:
    """Finds int64 numbers among sorted `keys`, of which there must be at least one.

    A table of slots names one key for each hash, and a binary search finds the few keys that lost their slot. Each step
    works on all numbers at once, so their reads from memory overlap, as those of pandas's hash table do not.
    """

    def __init__(self, keys: np.ndarray) -> None:
        bits = len(keys).bit_length() + 2
        self.keys, self.shift = keys, np.uint64(64 - bits)
        slots = self._slots(keys)
        self.places = np.zeros(1 << bits, np.int32)
        self.places[slots] = np.arange(len(keys))
        self.shared = np.zeros(len(keys), bool)  # whether other keys have the same slot
        self.shared[self.places[slots[self.places[slots] != np.arange(len(keys))]]] = True

    def _slots(self, numbers: np.ndarray) -> np.ndarray:
        return ((numbers.view(np.uint64) * _GOLDEN) >> self.shift).view(np.int64)

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        """The place among the keys of each number in a vector, or -1."""
        if len(numbers) <= _FEW:
            return self._search(numbers)
        places = self.places.take(self._slots(numbers)).astype(np.intp)
        others = np.flatnonzero(self.keys.take(places) != numbers)
        doubtful = others[self.shared.take(places[others])]
        places[others] = -1
        places[doubtful] = self._search(numbers[doubtful])
        return places

    def _search(self, numbers: np.ndarray) -> np.ndarray:
        places = self.keys.searchsorted(numbers)
        return np.where(self.keys.take(places, mode="clip") == numbers, places, -1)
