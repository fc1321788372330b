"""What a rule looks at: a row for each slice, class or column that it makes a check of."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from metricgate.core.errors import MOST_SPELLINGS, did_you_mean
from metricgate.core.job import ANY_OTHER, Rule, SliceKey
from metricgate.core.labels import meanings
from metricgate.core.tables import MISSING, OVERALL
from metricgate.metrics import Measured
from metricgate.rules.numbers import NO_TEXT
from metricgate.summaries.slices import quantile_names

# What a check has that is of no slice, and compares with no run.
ON_ALL_ROWS = {"slice": OVERALL, "slice_keys": [], "slice_values": [], "referenced_runs": []}

_TEXTS = pl.List(pl.String)
# A rule says `(missing)` for no value, so a cell with that very text goes by its quoted form.
_KEY_SPELLINGS = {None: MISSING, MISSING: f'"{MISSING}"'}
_MOST_SUGGESTIONS = 20


def rows_to_check(measured: Measured, rule: Rule) -> pl.DataFrame:
    """One row per check. `absent` says why a check has no rows."""
    found = slices(measured, rule.slice, rule.for_each).with_columns(
        absent=_why_uncut(measured, rule)
    )
    there, found = found.height, without_left_out(found, rule)
    if found.is_empty():
        found = _absent_slice(measured, rule)
        if there:
            found = found.with_columns(absent=pl.lit("except leaves no slice to judge."))
    if rule.each:
        parts = pl.DataFrame({"label": rule.parts or measured.classes}, {"label": pl.String})
        found = found.join(parts, how="cross", maintain_order="left_right")
    else:
        found = found.with_columns(label=NO_TEXT)
    if rule.limits is not None:
        found = _with_limits(found, measured, rule, rule.limits)
    return found


def groups(measured: Measured, rule: Rule, checks: pl.DataFrame) -> pl.DataFrame:
    """The slices that `across` names within each check's own."""
    found = without_left_out(slices(measured, rule.slice, (*rule.for_each, *rule.across)), rule)
    found = found.with_columns(group=_spelt(rule.across))
    shared = [key_column(column) for column in rule.for_each]
    owners = checks.select("check", "label", *shared)
    if not shared:
        return owners.join(found, how="cross", maintain_order="left_right")
    return owners.join(found, on=shared, maintain_order="left_right")


def slices(measured: Measured, fixed: Mapping[str, str], free: Sequence[str] = ()) -> pl.DataFrame:
    """The slices on just these columns that have the `fixed` values, with a column per key."""
    keys = _in_slicing_order(measured, [*fixed, *free])
    if not keys:
        return measured.slices.head(1)
    on_these_keys = pl.col("slice_keys").list.join("\0") == "\0".join(keys)
    values = {
        key_column(column): pl.col("slice_values").list.get(position).replace(_KEY_SPELLINGS)
        for position, column in enumerate(keys)
    }
    found = measured.slices.filter(on_these_keys).with_columns(**values)
    matches = (
        found[key_column(column)]
        == _as_in_data(pl.Series([text]), found[key_column(column)]).item()
        for column, text in fixed.items()
    )
    return found.filter(True, *matches)


def without_left_out(found: pl.DataFrame, rule: Rule) -> pl.DataFrame:
    """Without the slices that `except` names, by any of their columns."""
    for column, values in rule.left_out.items():
        if (key := key_column(column)) in found.columns:
            named = _as_in_data(pl.Series(values), found[key])
            found = found.filter(~pl.col(key).is_in(named.implode()).fill_null(False))
    return found


def slice_text(measured: Measured, values: Mapping[str, str]) -> str:
    keys = _in_slicing_order(measured, list(values))
    return ", ".join(f"{column}={values[column]}" for column in keys) or OVERALL


def explain_absence(measured: Measured, wanted: Mapping[str, str]) -> str:
    """That a slice has no rows, with the nearest spelling of a value that no row has."""
    present = slices(measured, {}, list(wanted))
    sentence = f"No row has {slice_text(measured, wanted)}."
    for column, text in wanted.items():
        known = present[key_column(column)].unique(maintain_order=True)
        if len(known) and _as_in_data(pl.Series([text]), known).item() not in known:
            hint = _quantiles_hint(measured, column, text)
            return sentence + (hint or did_you_mean(text, known.head(MOST_SPELLINGS)))
    return sentence


def _quantiles_hint(measured: Measured, column: str, text: str) -> str:
    """Where a quantile has gone, or how they are named. The nearest spelling is another one."""
    names = quantile_names(_key_of(measured, column))
    if not names or text in (*names, MISSING):
        return ""
    asked = re.fullmatch(rf"q(\d{{{len(str(len(names)))}}})(-\d+)?/{len(names)}", text)
    if asked and 1 <= int(asked[1]) <= len(names):
        holder = names[int(asked[1]) - 1]
        return f" Equal values are never split, and this run has {holder} in its place."
    if names[0] == names[-1]:
        return f" The one slice of {column} is {names[0]}."
    return f" The slices of {column} go from {names[0]}, the lowest, to {names[-1]}."


def _why_uncut(measured: Measured, rule: Rule) -> pl.Expr:
    """A rule on each quantile must not pass as a rule on all rows, for want of a single cut."""
    for key in (_key_of(measured, column) for column in (*rule.for_each, *rule.across)):
        if key.quantiles and len(set(key.cuts)) < 2:
            cause = "too many of its values are equal" if key.cuts else "no row has a value"
            return pl.lit(f"{key.column} cannot be cut into quantiles: {cause}.")
    return NO_TEXT


def _key_of(measured: Measured, column: str) -> SliceKey:
    keys = (key for each in measured.evaluation.slicings for key in each if key.column == column)
    return next(keys, SliceKey(column))


def _as_in_data(written: pl.Series, present: pl.Series) -> pl.Series:
    """A config's values as the data spell them: a file's type decides on 1 or 1.0, true or True."""
    is_exact = written.is_in(present.implode())
    if is_exact.all():
        return written
    present = present.drop_nulls().unique()
    meant = meanings(present)
    clear = meant.is_unique()
    near = meanings(written).replace_strict(
        meant.filter(clear), present.filter(clear), default=None, return_dtype=pl.String
    )
    return written.zip_with(is_exact | near.is_null(), near)


def _absent_slice(measured: Measured, rule: Rule) -> pl.DataFrame:
    keys = _in_slicing_order(measured, list(rule.slice))
    return pl.select(
        *(pl.lit(text).alias(key_column(column)) for column, text in rule.slice.items()),
        *(NO_TEXT.alias(key_column(column)) for column in rule.for_each),
        slice=pl.lit(slice_text(measured, rule.slice)),
        slice_keys=pl.lit(keys, _TEXTS),
        slice_values=pl.lit([rule.slice[column] for column in keys], _TEXTS),
        rows=pl.lit(0, measured.slices.schema["rows"]),
        absent=pl.lit(explain_absence(measured, rule.slice)),
    )


def _with_limits(
    found: pl.DataFrame, measured: Measured, rule: Rule, limits: Mapping[tuple[str, ...], float]
) -> pl.DataFrame:
    """Each check with its limit, then a check for each limit that no row answers to."""
    columns = rule.for_each or tuple(rule.slice)
    keys = [*map(key_column, columns), *(["label"] if rule.each else [])]
    table = pl.DataFrame(
        [*map(list, zip(*limits, strict=True)), list(limits.values())],
        {**dict.fromkeys(keys, pl.String), "limit": pl.Float64},
        orient="col",
    )
    table = table.with_columns(_as_in_data(table[key], found[key]) for key in keys)
    found, unused = _matched(found, table, keys)
    unused = without_left_out(unused, rule)
    if unused.is_empty():
        return found

    entry = pl.concat_str(keys, separator=", ")
    spellings = found.filter(pl.col("limit").is_null()).select(entry.unique(maintain_order=True))
    known = spellings.to_series().drop_nulls().head(MOST_SPELLINGS).to_list()
    first = unused.head(_MOST_SUGGESTIONS).select(entry).to_series()
    hints = {
        text: (len(keys) == len(columns) == 1 and _quantiles_hint(measured, columns[0], text))
        or did_you_mean(text, known)
        for text in first
    }
    hint = entry.replace_strict(hints, default="")
    named = _in_slicing_order(measured, [*rule.slice, *rule.for_each])
    unused = unused.with_columns(
        **{
            key_column(name): pl.lit(text)
            for name, text in rule.slice.items()
            if name not in columns
        }
    ).with_columns(
        slice=_spelt(named) if named else pl.lit(OVERALL),
        slice_keys=pl.lit(named, _TEXTS),
        slice_values=pl.concat_list(map(key_column, named)) if named else pl.lit([], _TEXTS),
        rows=0,
        absent=pl.format('There is a limit for "{}", but no row has that value.{}', entry, hint),
    )
    return pl.concat([found, unused], how="diagonal_relaxed")


def _matched(
    found: pl.DataFrame, table: pl.DataFrame, keys: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Checks with their limits, and the entries that fit none. Earlier keys count for more."""
    short, explicit = ANY_OTHER
    is_default, remark = [], ""
    for key in keys:
        is_taken = short in found[key]  # as it is in lending, where default is a class
        is_default.append(
            pl.col(key) == (explicit if is_taken or explicit in table[key] else short)
        )
        if is_taken and short in table[key]:
            remark = f' "{short}" is a value in the data: for all others, write {explicit}.'
    kinds = table.with_columns(each.name.prefix("any ") for each in is_default).partition_by(
        [f"any {key}" for key in keys], include_key=False, as_dict=True
    )
    found = found.with_columns(limit=pl.lit(None, pl.Float64), on_default=pl.lit(remark))
    unused = [table.clear()]
    for kind, entries in sorted(kinds.items()):
        own = entries["limit"][0]
        if named := [key for key, is_any in zip(keys, kind, strict=True) if not is_any]:
            joined = found.select(named).join(entries, on=named, how="left", maintain_order="left")
            own = joined["limit"]
            unused.append(entries.join(found, on=named, how="anti", maintain_order="left"))
        found = found.with_columns(pl.col("limit").fill_null(own))
    return found, pl.concat(unused)


def _in_slicing_order(measured: Measured, columns: Sequence[str]) -> list[str]:
    """A rule may list a cross's columns in any order; slices are named in the declared one."""
    for slicing in measured.evaluation.slicings:
        declared = [key.column for key in slicing]
        if sorted(declared) == sorted(columns):
            return declared
    return list(columns)


def _spelt(columns: Sequence[str]) -> pl.Expr:
    return pl.concat_str(
        (f"{column}=" + pl.col(key_column(column)) for column in columns), separator=", "
    )


def key_column(column: str) -> str:
    return f"key {column}"
