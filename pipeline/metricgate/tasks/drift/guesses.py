"""A first config for a file of current rows and a reference."""

from pathlib import PurePath

from metricgate.core.errors import ConfigError
from metricgate.core.wording import listed
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import Choice, Draft, File, Guesses, Option, Question, Sample
from metricgate.starter.names import Name
from metricgate.tasks.drift.keys import MOST_COLUMNS

_REFERENCE = "references?|ref|train|training|dev|development|baseline"
_OPTION = Option("reference", "FILE", "For drift: which of the two files the other is compared to.")
_TELLING_ROWS = 20


def _reference(sample: Sample) -> tuple[File, str | None]:
    files = sample.files
    if len(files) != 2:
        raise ConfigError("drift takes two files: the current rows, and then the reference.")
    if told := sample.told(_OPTION.name):
        called = [f for f in files if PurePath(told).name in (f.name, PurePath(f.path).name)]
        if len(called) != 1:
            raise Question(_OPTION.name, "Which is the reference?", (f.name for f in files))
        return called[0], None
    named = [each for each in files if Name(each.name).has(_REFERENCE)]
    return (named[0], "by its name") if len(named) == 1 else (files[1], "the second file")


def _is_id(column: Candidate) -> bool:
    is_varied = 2 * column.distinct > column.values.count() >= _TELLING_ROWS
    return is_varied and (not column.is_number or column.title.has(names.ID))


def _draft(sample: Sample) -> Draft:
    reference, why = _reference(sample)
    (current,) = (each for each in sample.files if each is not reference)
    others = [each for each in current.columns if not each.values.dtype.is_temporal()]
    pairs = [(own, theirs) for own in others if (theirs := reference.get(own.name))]
    pairs = [(own, theirs) for own, theirs in pairs if theirs.is_single and not _is_id(theirs)]
    if not (pairs := pairs[:MOST_COLUMNS]):
        raise ConfigError(f"{current.path} and {reference.path} share no column to compare.")
    columns = [own.name for own, _ in pairs]
    keys = {
        "reference": Choice(reference.name, why),
        "columns": Choice(columns, "those that both files have, but for ids and times"),
    }
    if codes := [
        own.name
        for own, theirs in pairs
        if own.is_discrete and theirs.is_discrete and own.is_number != theirs.is_number
    ]:
        keys["categories"] = Choice(codes, "text in one file, and numbers in the other")
    left_out = [each.name for each in others if each.name not in columns]
    return Draft(
        keys=keys,
        rules=[Choice({"expect": "psi <= 0.25", "per_column": True}, "a common limit")],
        file=current,
        beside=others,
        notes=[f"Not compared: {listed(left_out, 10)}."] if left_out else [],
    )


GUESSES = Guesses(
    claim=lambda sample: "a reference is named" if sample.told(_OPTION.name) else None,
    turn=5,
    draft=_draft,
    options=(_OPTION,),
)
