"""Whether a join matched enough of the rows on each side."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from metricgate.core.errors import DataError
from metricgate.core.wording import counted, listed, quote
from metricgate.sources.derivation import Derivation
from metricgate.sources.joins.joining import Joining
from metricgate.sources.joins.keys import describe
from metricgate.sources.joins.large_side import changed
from metricgate.sources.joins.lookups import Lookup
from metricgate.sources.joins.partitioned_join import faults_of
from metricgate.sources.joins.tally import Coverage, Tally, Usage
from metricgate.sources.rows import KEY_ROWS, ROW

_EACH_KEY = (
    'Every model needs a row for each key. Add the rows, leave those keys out with "where", or pick'
    ' the complete models with "models".'
)


@dataclass(frozen=True)
class Matching:
    coverage: float | None  # the share of the joining side's rows that found a match
    used: float | None  # the share of the joined side's rows that were found
    warnings: list[str]
    unused: str | None  # that rows with the truth were not, where the join does not allow for it


@dataclass(frozen=True)
class _Seen:
    """By a pass over all rows, of one join."""

    coverage: Coverage
    usage: Usage
    lengths: tuple[int, int]  # of the joining side and of the joined one, before `where`


def judge_joins(
    joining: Joining,
    tallies: Sequence[Tally],
    predictions: Collection[str],
    truths: Collection[str],
) -> Iterator[tuple[Derivation, Lookup, Matching]]:
    """Refuses a join that fell short. The last two name the datasets that hold such columns."""
    found = {flag for tally in tallies for flag in tally.found}
    plans: dict[str, Derivation] = {}
    seen: dict[str, _Seen] = {}
    for each, own in joining.passes(tallies):
        plans.setdefault(each.plan.name, each.plan)  # only the first of a name has models to pair
        # Long data is joined to itself, and only that later pass has the rows of all models.
        seen |= {lookup.flag: _seen(each, lookup, own) for lookup in each.plan.lookups}
    for plan in plans.values():
        for lookup in plan.lookups:
            is_found = lookup.flag in found
            yield (
                plan,
                lookup,
                _judge(plan, lookup, seen[lookup.flag], is_found, predictions, truths),
            )


def refuse_unmatched(plan: Derivation) -> None:
    """If a join falls short. Reads the keys of all rows, since a part has seen only its own."""
    bare, tally = Joining(plan.bare()), Tally()
    deque(bare.batches(KEY_ROWS, tally), maxlen=0)
    for lookup in bare.plan.lookups:
        _judge(bare.plan, lookup, _seen(bare, lookup, [tally]), True, (), ())


def _seen(joining: Joining, lookup: Lookup, tallies: Sequence[Tally]) -> _Seen:
    side = joining.sides[lookup.number]
    own, theirs = (sum(tally.rows for tally in each) for each in (tallies, side.tallies))
    usage = side.usage(tallies)
    coverage = sum((tally.coverage[lookup.number] for tally in tallies), Coverage())
    return _Seen(coverage, usage, (own, theirs)) if own else _Seen(coverage, Usage(), (0, 0))


def _judge(
    plan: Derivation,
    lookup: Lookup,
    whole: _Seen,
    is_found: bool,
    predictions: Collection[str],
    truths: Collection[str],
) -> Matching:
    join, seen, usage = lookup.join, whole.coverage, whole.usage
    _judge_lengths(plan, lookup, *whole.lengths)
    warnings = _judge_coverage(plan, lookup, seen)
    if join.fill and seen.rows and not is_found:
        filled = f"{plan.label}: no row that is judged has a match in {join.dataset}"
        if join.min_coverage is None:
            raise DataError(
                f"{filled} ({describe(seen.unmatched, plan.table.locate)}), so all would be filled."
                f" Check that {join.dataset} is the right data. If it may well match no row, write"
                " min_coverage: 0."
            )
        warnings.append(f"{filled}, so all were filled.")
    coverage = seen.matched / seen.rows if seen.rows else None

    if join.pairs and usage.used < seen.matched:
        _refuse_repeated_keys(plan, lookup)
    used, rows = usage.used + usage.excused, usage.rows

    def fact() -> str:
        examples, other = f"such as {', '.join(key for _, key in usage.unused)}", plan.name
        if join.pairs:
            examples = describe(usage.unused, lookup.plan.table.locate)
            other = f"the rows of {quote(lookup.holders[0])}" if join.models else plan.label
        return (
            f"{lookup.plan.label}: {rows - used:,} of {rows:,} rows have no match in {other} by"
            f" {listed(join.keys)} ({examples})"
        )

    behind = {each.name for each in lookup.plan.plans()}
    unused = None
    if used < rows and join.min_used is not None:
        if used / rows < join.min_used:
            raise DataError(
                f"{fact()}. The share used is {_share(used, rows)}, and min_used is"
                f" {join.min_used:g}. Lower it to leave such rows out."
            )
    elif used < rows and join.models:
        raise DataError(f"{fact()}. {_EACH_KEY}")
    elif used < rows and join.pairs:
        raise DataError(
            f"{fact()}, so these predictions would go unjudged. Add the rows to {plan.label} or, if"
            " it is meant to hold only some, write min_used: 0 on the evaluation."
        )
    elif used < rows and not behind.isdisjoint(predictions):
        raise DataError(
            f"{fact()}. A model's column comes from these rows, so some of its predictions"
            f" may go unjudged. Add the rows to {plan.name} or, if they are not needed, set"
            " min_used on the join."
        )
    elif used < rows and not join.fill and not behind.isdisjoint(truths):
        unused = fact()
    return Matching(coverage, used / rows if rows else None, warnings, unused)


def _refuse_repeated_keys(plan: Derivation, lookup: Lookup) -> NoReturn:
    """Of the joining side. Reads them again, for their places."""
    bare = Joining(plan.bare())
    frames = (
        lookup.keys_of(batch).with_columns(lookup.rows_of(batch).alias(ROW))
        for batch in bare.batches(KEY_ROWS)
    )
    faults = faults_of(frames, lookup, bare.space)
    raise lookup.refusal(faults, plan) if faults.repeated else changed(plan.label)


def _judge_lengths(plan: Derivation, lookup: Lookup, own: int, theirs: int) -> None:
    if lookup.by_position and theirs != own:
        raise DataError(
            f"{plan.label} has {counted(own, 'row')} and {lookup.plan.label} has {theirs:,}, so"
            ' they cannot be paired by position, which counts before "where". Give both an id'
            " column, and make that the key."
        )


def _judge_coverage(plan: Derivation, lookup: Lookup, seen: Coverage) -> list[str]:
    """Returns warnings."""
    join, label, locate = lookup.join, plan.label, plan.table.locate
    key, missed = listed(join.keys), seen.rows - seen.matched
    if not missed:
        return []
    if join.pairs and seen.keyless:
        raise DataError(
            f"{label}: the key {key} is missing ({describe(seen.keyless, locate)}). Mend it,"
            ' or leave these rows out with "where".'
        )
    if join.fill and seen.keyless:
        raise DataError(
            f"{label}: the join key {key} is missing ({describe(seen.keyless, locate)}), so there"
            f' is no telling whether {join.dataset} has these rows. Mend them, or use "where".'
        )
    if seen.nearly and not seen.matched:
        raise DataError(
            f"{label}: no row has a match in {join.dataset} by {key}, but some would if case,"
            f" leading zeros and decimals were alike ({describe(seen.nearly, locate)}). Write the"
            ' keys alike, or convert them with "types" or "columns".'
        )
    if seen.padded:
        raise DataError(
            f"{label}: rows would be filled whose {key} is in {join.dataset} but for leading zeros"
            f' or ".0" ({describe(seen.padded, locate)}). Under "types", say integer on both sides'
            " if they are the same keys, or text here if they are not."
        )
    examples = describe(seen.unmatched, locate)
    if join.models:
        raise DataError(
            f"{label}: the models lack {counted(missed, 'row')}, such as these {key} and"
            f" {join.models.column}: {', '.join(key for _, key in seen.unmatched)}. {_EACH_KEY}"
        )
    if join.pairs:
        raise DataError(
            f"{lookup.plan.label}: it has no row for {missed:,} of the {seen.rows:,} keys of"
            f" {label} ({examples}). A model that skips rows could look better than it is. Predict"
            f' them, or leave them out for all models with "where" on the dataset {plan.name}.'
        )
    fact = f"{label}: {missed:,} of {seen.rows:,} rows have no match in {join.dataset} by {key}"
    least = float(not join.fill) if join.min_coverage is None else join.min_coverage
    if seen.matched / seen.rows < least or not (seen.matched or join.fill):
        raise DataError(
            f"{fact} ({examples}). Coverage is {_share(seen.matched, seen.rows)}, and min_coverage"
            f' is {least:g}. Lower it to leave such rows out, or say with "fill" what no match'
            " means."
        )
    return [] if join.fill else [f"{fact}, and were left out."]


def _share(part: int, whole: int) -> str:
    """Rounded down, so that it never looks as high as a limit that it misses."""
    return f"{part * 10_000 // whole / 10_000:g}"
