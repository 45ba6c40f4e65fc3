"""What a field's `encode` reads its column through.

There are four readers: Arrow's for tables, plain Python's for requests, and those of the two exports. Each gives arrays
of its own type, and NumPy's operators and common functions work on all of them. So `encode` is written once, in NumPy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from keras_ctr.parsing.items import Items
from keras_ctr.parsing.tokens import Array
from keras_ctr.parsing.vocabulary import Vocabulary

Tokens: TypeAlias = Any  # normalised values, in a form that only the reader that made them knows
Method = TypeVar("Method", bound=Callable[..., Any])


class Words(NamedTuple):
    """The terms of some texts. A reader may list a text that repeats only once."""

    whole: Tokens  # one for each text: "" if it has no words
    single: Items
    pairs: Items  # of neighbouring words
    text_of_row: np.ndarray | slice = slice(None)


def once(method: Method) -> Method:
    """Makes a reader keep a method's results, since a field and its statistics read the same."""

    @functools.wraps(method)
    def remembering(reader: Reader, *arguments: Hashable) -> Any:
        key = (method, arguments)
        if key not in reader.results:
            reader.results[key] = method(reader, *arguments)
        return reader.results[key]

    return cast(Method, remembering)


class Reader(Protocol):
    """Some rows of raw values. A primitive that cannot read a cell raises an error that names its column."""

    results: dict[Hashable, Any]  # of the methods marked `once`

    def encoded(self, field: Any) -> Any:
        return field.encode(self)

    # From a column.

    def tokens(self, name: str, floats: bool = False) -> Tokens:
        """One token for each row. With `floats`, text such as 1e+16 stands for the whole number."""

    def numbers(self, name: str, money: bool = False, strict: bool = True, /) -> Array:
        """Quantities as float64, with NaN for a gap. Other text is refused or, unless `strict`, is NaN too."""

    def sizes(self, name: str) -> Array:
        """The number that each row's token spells, or NaN."""

    def is_gap(self, name: str) -> Array:
        """Where `sizes` is NaN, whether the value is missing, and not some word."""

    def seconds(self, name: str, format: str | None, unit: str | None, zone: str = "UTC", /) -> tuple[Array, Array]:
        """Seconds since 1970, or NaN; and whether they are in UTC, and not as the clocks of `zone` showed them."""

    def items(self, name: str, separator: str | None, bracketed: bool = False, weights: str | None = None) -> Items:
        """The tokens of lists, without the missing ones. Their weights are 1, or those in the column `weights`."""

    def words(self, name: str, most: int, known: pa.Array) -> Words:
        """The terms of texts, from their first `most` words. Only the `known` terms must come out right."""

    def vectors(self, name: str, length: int) -> Array:
        """`(rows, length)`, with NaN all through a row that is missing."""

    # From tokens.

    def spell(self, numbers: Array) -> Tokens:
        """The tokens of whole floats, or of NaN."""

    def join(self, parts: Sequence[Tokens]) -> Tokens:
        """One token for each row's combination. `JOINT` stands at its ends too, so that normalising leaves it alone."""

    def lookup(self, vocabulary: Vocabulary, tokens: Tokens) -> Array:
        """The id of each token. One that has none gets that of its bin by size, or else `UNKNOWN`."""

    def lookup_all(self, vocabulary: Vocabulary, parts: Sequence[Tokens]) -> list[Array]:
        """`lookup` for each part. An export may need only one copy of the vocabulary for them."""
        return [self.lookup(vocabulary, tokens) for tokens in parts]

    def hash(self, tokens: Tokens, buckets: int) -> Array:
        """The bucket of each token, or -1 for a missing one."""

    # For arrays, where NumPy's own functions would not reach an export's arrays, or are slow on a request.

    def find(self, keys: np.ndarray, numbers: Array) -> Array:
        """The place of each int64 among the sorted `keys`. The last key is above all, and stands for the absent."""

    def take(self, table: np.ndarray, places: Array) -> Array:
        """`table[places]`, for a vector."""

    def stack(self, vectors: Sequence[Array], axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        """Equally long vectors as the rows of a matrix or, with `axis=1`, as its columns."""
