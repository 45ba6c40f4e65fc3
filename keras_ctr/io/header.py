"""Where a text file's table starts, and what parts its cells, from its first lines."""

import collections
import itertools
import re
import statistics
from collections.abc import Sequence

from keras_ctr.parsing.tokens import NUMBER

DELIMITERS = "\t;,|"  # a decimal comma is likelier than a semicolon in every cell, and so on

Row = Sequence[str]


def delimiter_of(lines: Sequence[str], likely: str, columns: int) -> str:
    """The mark that cuts most lines into equally many cells: into `columns`, if that is not 0."""
    if stated := re.fullmatch(r'"?sep=(.)"?\W*', lines[0]):
        return stated[1]
    if likely == "\t" and any("\t" in line for line in lines):
        return likely
    unquoted = re.sub('"[^"]*"', "x", "".join(lines)).splitlines()
    rows = {mark: [line.split(mark) for line in unquoted] for mark in DELIMITERS}

    def merit(mark: str) -> tuple[bool, int]:
        width = usual_width(rows[mark])
        return width == columns, sum(len(row) == width > 1 for row in rows[mark])

    best = max(DELIMITERS, key=merit)
    from_first = list(itertools.dropwhile(lambda row: len(row) < usual_width(rows[best]), rows[best]))
    is_table = len(rows[best][0]) > 1 or merit(best)[1] > 0.75 * len(from_first)  # and no column with some lists in it
    return best if is_table else likely


def usual_width(rows: Sequence[Row]) -> int:
    """That of the rows which hold most cells."""
    counts = collections.Counter(map(len, rows))
    return max(counts, key=lambda width: (width - 1) * counts[width], default=1)


def titles_in(rows: Sequence[Row], label: str | None) -> int:
    """How many rows stand above the header: the first that is as full as the others, and in which nothing is data."""
    width = usual_width(rows)
    reach = statistics.median_low(_reach(row) for row in rows if len(row) == width)
    first = next(place for place, row in enumerate(rows) if len(row) == width and _reach(row) >= reach)
    is_header = names(rows[first:], label) or not any(cell and is_data for cell, is_data in _judged(rows[first:]))
    has_label_above = any(cell.strip() == label for row in rows[:first] for cell in row)
    return first if is_header and not has_label_above else 0


def names(rows: Sequence[Row], label: str | None) -> bool:
    """Whether the first row has the `label` as a name."""
    return any(cell.strip().lower() == label.lower() and not is_data for cell, is_data in _judged(rows) if label)


def looks_like_data(rows: Sequence[Row]) -> bool:
    """Of the first row. Numbers that count up are names, as pandas gives them."""
    cells, numbers = rows[0], [int(cell) for cell in rows[0] if cell.isdecimal() and len(cell) < 10]
    counts_up = len(numbers) > 1 and "" not in cells[1:] and numbers == [*range(numbers[0], numbers[0] + len(numbers))]
    is_mostly_data = sum(is_data for _, is_data in _judged(rows)) > max(len(cells) / 2, 1)
    return is_mostly_data and not counts_up and sum(bool(cell.strip()) for cell in cells) > 2


def _reach(row: Row) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)


def _judged(rows: Sequence[Row]) -> list[tuple[str, bool]]:
    """Each cell of the first row, and whether it is empty, is a number or comes again below."""
    first, others = rows[0], [row for row in rows if row != rows[0]]
    return [
        (cell, not cell or bool(re.match(NUMBER, cell)) or any(cell in row[place : place + 1] for row in others))
        for place, cell in enumerate(first)
    ]
