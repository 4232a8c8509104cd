"""Names of nodes and quantities. They are text: "007" stays "007"."""

import difflib
import re
import reprlib
import unicodedata
from collections.abc import Collection, Iterable, Mapping

MAX_NAME_LENGTH = 128
_MAX_QUOTE_LENGTH = 80
# The NFD of a valid name is at most this long. The time to normalize longer text can be quadratic.
_MAX_NORMALIZED_LENGTH = 4 * MAX_NAME_LENGTH
NOT_UTF8_MESSAGE = "is not UTF-8 text. Save the file as 'CSV UTF-8', or read a trace with --encoding"
MISSING_VALUE_TOKENS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", "?"}
    | {"na", "n/a", "#n/a", "nan", "none", "null", "unavailable", "unknown", "mq"}
)
"""Lower-case texts that stand for a missing value, in a cell or a payload."""

# A spreadsheet evaluates a cell that starts with one of these.
# Matching leading apostrophes too makes the escape reversible.
_FORMULA_PREFIX = re.compile(r"'*[=+\-@]")
# Line breaks, what MQTT forbids in topics, and the marks that reverse the direction of text.
_CONTROL_CHARACTER = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufdd0-\ufdef"
    + "".join(chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF))
    + "]"
)


def quote_text(text: object) -> str:
    """Return untrusted `text` as a one-line literal of bounded length, for an error message."""
    literal = repr(text[:_MAX_QUOTE_LENGTH]) if isinstance(text, str | bytes) else reprlib.repr(text)
    return literal if len(literal) <= _MAX_QUOTE_LENGTH else literal[: _MAX_QUOTE_LENGTH - 3] + "..."


def validate_name(text: str) -> str:
    """Return `text` stripped. Raise ValueError if it is empty, too long or has a control character."""
    name = text.strip()
    if not name:
        raise ValueError("the name is empty")
    if len(text) > MAX_NAME_LENGTH:
        raise ValueError(f"the name {quote_text(name)} is longer than {MAX_NAME_LENGTH} characters")
    if not name.isprintable() and (control := _CONTROL_CHARACTER.search(name)):
        reason = NOT_UTF8_MESSAGE if "\udc80" <= control[0] <= "\udcff" else "contains a control character"
        raise ValueError(f"the name {quote_text(name)} {reason}")
    return name


def normalize_name(name: str) -> str:
    """Return `name` in Unicode NFC, the form in which names are compared.

    A live node or quantity keeps the form that it was published in, because stored state is keyed by it.
    """
    return unicodedata.normalize("NFC", name) if len(name) <= _MAX_NORMALIZED_LENGTH else name


def find_equivalent_name(name: str, known_names: Collection[str]) -> str | None:
    """Return `name` if it is in `known_names`, or else the first that differs only in normal form."""
    if name in known_names:
        return name
    normalized_name = normalize_name(name)
    return next((known for known in known_names if normalize_name(known) == normalized_name), None)


def normalize_keys[T](table: Mapping[str, T]) -> dict[str, T]:
    return {normalize_name(name): value for name, value in table.items()}


def escape_formula(name: str) -> str:
    """Return `name` as a CSV cell that no spreadsheet evaluates as a formula."""
    return "'" + name if _FORMULA_PREFIX.match(name) else name


def parse_name_cell(cell: str) -> str:
    """Return the validated name in `cell`, undoing `escape_formula`."""
    text = cell.strip()
    return validate_name(text[1:] if text.startswith("'") and _FORMULA_PREFIX.match(text) else text)


def describe_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Return an error message that suggests the closest of `valid_names`, or else lists them."""
    choices = sorted(valid_names)
    matches = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(choices)}"
    return f"unknown {kind} {name!r}; {hint}"
