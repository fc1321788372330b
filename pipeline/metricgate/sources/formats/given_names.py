"""`read: {columns: [...]}`: the names of the columns of a file that has none."""

from collections.abc import Collection, Iterable, Sequence

from metricgate.core.errors import DataError
from metricgate.core.wording import listed, quote
from metricgate.sources.column_uses import fold

VALUE = "value"  # the one column of an array


def array_names(
    label: str, width: int, given: Sequence[str], hints: Collection[str]
) -> Sequence[str]:
    """One name for each of an array's columns, or one for them all."""
    if len(given) > 1:
        check_count(label, width, given)
    if not given and hints and not any(VALUE in hint.split(".") for hint in hints):
        each = f", or each of its {width} columns in their order" if width > 1 else ""
        raise DataError(
            f"{label}: it is an array without names, so its one column is {quote(VALUE)}. Use that,"
            f" or name it{each}, with read: {{columns: [...]}}."
        )
    return given or [VALUE]


def check_count(label: str, width: int, given: Sequence[str]) -> None:
    if width != len(given):
        raise DataError(
            f"{label}: it has {width} column{'s' * (width != 1)}, but read: {{columns: ...}} names"
            f" {len(given)}."
        )


def is_header(label: str, row: Iterable[str], given: Sequence[str]) -> bool:
    """Whether a row is the given names. One that has them in other places is refused."""
    cells, names = list(map(fold, row)), list(map(fold, given))
    if cells == names:
        return True
    # Classes may well have the columns' names, so one such cell shows nothing.
    if len(set(cells).intersection(names)) > 1 and not any(cell[:1].isdigit() for cell in cells):
        refuse_header(label, cells)
    return False


def refuse_header(label: str, row: Iterable[str]) -> None:
    raise DataError(
        f"{label}: it has a header ({listed(list(map(quote, row)))}), which differs from"
        " read: {columns: ...}. Leave that out: it is for a file without a header."
    )


def refuse_names(label: str, given: Sequence[str]) -> None:
    if given:
        raise DataError(
            f"{label}: it names its own columns. Leave out read: {{columns: ...}}, which is for a"
            " file without a header."
        )
