"""Lists as pandas, NumPy, Spark and JSON write them into a text cell: `[3, 7]`, `['a' 'b']`, `[a, b]`."""

import pyarrow as pa
import pyarrow.compute as pc

BRACKETED = r"^\[(?s:.*)\]$"
SEPARATOR = "\x1f"

QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)["]"""
SCALAR = r"np\.\w+\(([^()]*)\)"  # NumPy's, within a Python list
NULLS = "null|None|nan|NULL"
_NULL = rf"(?:{NULLS})\s*(?:,|$)"


def rewritings(separator: str) -> list[tuple[str, str]]:
    """They leave `SEPARATOR` after each item. An item without quotes ends at `separator`, a comma or a space."""
    bare = r"[^\s,]+" if separator == " " else r"[^\s,](?:[^,]*[^\s,])?"
    return [
        (r"^\s*\[\s*|\s*\]\s*$", ""),
        (SCALAR, r"\1"),
        (rf"(?:{QUOTED})[\s,]*|{_NULL}\s*|({bare})[\s,]*", rf"\1\2\3{SEPARATOR}"),
        (r"""\\(['"\\/])""", r"\1"),
        (f"{SEPARATOR}$", ""),
    ]


def unwrap(tokens: pa.Array, separator: str) -> pa.Array:
    """Each list as its items with `SEPARATOR` between them."""
    for pattern, replacement in rewritings(separator):
        tokens = pc.replace_substring_regex(tokens, pattern, replacement)
    return tokens


def separator_in(tokens: pa.Array) -> str | None:
    """What parts the items, if all `tokens` that are not empty are lists in brackets."""
    tokens = tokens.filter(pc.not_equal(tokens, ""))
    if not pc.all(pc.match_substring_regex(tokens, BRACKETED)).as_py():
        return None
    only_numbers = pc.all(pc.match_substring_regex(tokens, r"^\[[-+.\deE\s]*\]$")).as_py()
    return " " if only_numbers and pc.any(pc.match_substring_regex(tokens, r"[\d.]\s+[-\d]")).as_py() else ","
