"""What pairs the rows of several models: a key across files, or within long data."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.core.wording import in_prose, quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import NONE, Choice, File, Keys, Question, Sample, one_or_all
from metricgate.tasks.shared.guessing.outputs import sql_name

POSITION = "position"
_MODEL = "models?|method|algorithm|algo|estimator|classifier|learner|system|variant|wflow"
_MOST_MODELS = 50

Key = dict[File, list[Candidate]]  # no columns, where rows are paired by their position


def _may_be_key(column: Candidate, sample: Sample) -> bool:
    title = column.title
    told = (n for o in ("truth", "prediction", "score") for n in sample.given.get(o, ()))
    is_judged = title.is_truth or title.is_output or title.has(names.SCORE, "labels?|class")
    return column.is_single and not (column.is_continuous or is_judged or column.name in told)


def _texts(columns: Sequence[Candidate]) -> pl.DataFrame:
    return pl.DataFrame({str(n): column.text for n, column in enumerate(columns)})


def _identifies(columns: Sequence[Candidate]) -> bool:
    return bool(columns) and _texts(columns).drop_nulls().n_unique() == len(columns[0].values)


@lru_cache(maxsize=1)
def keys_by_file(sample: Sample) -> Key:
    first, *others = files = sample.files
    told = sample.given.get("key", ())
    if not others or list(told) == [POSITION]:
        if len({file.rows for file in files}) > 1:
            raise ConfigError(f"rows cannot be paired by position: {_lengths(files)}.")
        return {file: [] for file in files}
    if told:
        own = [first.column(name) for name in told]
        return {
            file: [
                file.get(c.name) or _counterpart(c, file, sample) or file.column(c.name)
                for c in own
            ]
            for file in files
        }
    possible = [column for column in first.columns if _may_be_key(column, sample)]
    found: list[Key] = []
    for column in (each for each in possible if each.is_unique):
        match = [_counterpart(column, file, sample) for file in others]
        if all(match):
            found.append(
                {first: [column]} | {f: [c] for f, c in zip(others, match, strict=True) if c}
            )
    shared = [c.name for c in possible if all(file.get(c.name) for file in others)]
    together = {file: [file.column(name) for name in shared] for file in files}
    real = sorted(
        (key for key in found if not _counts_rows(key)),
        key=lambda key: not key[first][0].title.is_id,
    )
    if real and all(
        are_equal(sample, (first, key[first][0]), (file, key[file][0]), real[0])
        for key in real[1:]
        for file in others
    ):
        return real[0]
    if not found and all(map(_identifies, together.values())):
        return together
    choices = [key[first][0].name for key in real] or shared
    if not real and len({file.rows for file in files}) == 1:
        text = (
            f"No key is sure to pair the rows. If each file has them in one order, say {POSITION}."
        )
        raise Question("key", text, [*choices, POSITION])
    if not choices:
        raise ConfigError(f"the files share no key, and {_lengths(files)}. Save each with an id.")
    raise Question("key", "Which column pairs the rows of these files?", choices)


def _lengths(files: Sequence[File]) -> str:
    return in_prose(f"{file.path} has {file.rows:,} rows" for file in files)


def _counterpart(key: Candidate, file: File, sample: Sample) -> Candidate | None:
    """The column of that name, or else the only id with the same values."""
    if same := file.get(key.name):
        return same if same.is_unique and _may_be_key(same, sample) else None
    ids = [c for c in file.columns if c.is_unique and _may_be_key(c, sample) and not _is_counter(c)]
    ids = [c for c in ids if (c.title.is_id and key.title.is_id) or not c.is_number]
    alike = [c for c in ids if c.text.is_in(key.text.implode()).sum() > 0.9 * len(c.values)]
    return alike[0] if len(alike) == 1 else None


def _is_counter(column: Candidate) -> bool:
    is_named = not column.title.without(r"index|idx|row|unnamed|level|column|\d+")
    return is_named and column.is_number and bool((np.diff(column.numbers) > 0).all())


def _counts_rows(key: Key) -> bool:
    """A row number that each file was given as it was saved pairs rows by position."""
    return all(_is_counter(columns[0]) for columns in key.values())


def are_equal(
    sample: Sample,
    one: tuple[File, Candidate],
    other: tuple[File, Candidate],
    key: Key | None = None,
) -> bool:
    """Whether two files' columns agree in all rows that are paired."""
    key = key or keys_by_file(sample)
    left, right = (_texts([column, *key[file]]) for file, column in (one, other))
    if left.width == 1:
        return left.equals(right)
    both = left.join(right, on=left.columns[1:])
    return both["0"].equals(both["0_right"], check_names=False)


def key_choice(sample: Sample) -> Keys:
    if len(sample.files) == 1:
        return {}
    own = [column.name for column in keys_by_file(sample)[sample.files[0]]] or [POSITION]
    why = None if sample.given.get("key") else "each file has each of its values once"
    return {"key": Choice(one_or_all(own), why)}


def renamed_keys(sample: Sample, file: File) -> Keys:
    key = keys_by_file(sample)
    pairs = zip(key[sample.files[0]], key[file], strict=True)
    return {
        wanted.name: Choice(sql_name(own.name), "it has the key's values")
        for wanted, own in pairs
        if not file.get(wanted.name)
    }


class LongData(NamedTuple):
    keys: Keys
    columns: Sequence[Candidate]
    models: Sequence[str]


def long_data(sample: Sample, truth: Candidate, read: Sequence[Candidate]) -> LongData | None:
    """A row for each model and case, with a column that names the model."""
    file, told = sample.files[0], sample.told("model-column")
    if len(sample.files) > 1 and told not in (None, NONE):
        raise ConfigError("--model-column is for one file that holds all models.")
    if len(sample.files) > 1 or (told == NONE and not file.get(told)):
        return None
    spare = [c for c in file.columns if c is not truth and c not in read and _may_be_key(c, sample)]
    few = [c for c in spare if c.is_discrete and 1 < c.distinct <= _MOST_MODELS]
    given = [file.column(name) for name in sample.given.get("key", ())]
    for column in (
        [file.column(told)] if told else sorted(few, key=lambda c: not c.title.has(_MODEL))
    ):
        is_named = column.title.has(_MODEL)
        rest = [each for each in spare if each is not column]
        keys = [given] if given else _keys_within(column, rest, truth, is_named or bool(told))
        if keys and (told or is_named):
            why = None if told else "its values have the same keys, and the same truth for each"
            why_key = None if given else "each model has each of its values once"
            key = Choice(one_or_all([each.name for each in keys[0]]), why_key)
            chosen = {"model_column": Choice(column.name, why), "key": key}
            return LongData(chosen, [column, *keys[0]], list(column.spellings.values()))
        if told:
            if not rest:
                raise ConfigError(
                    "long data needs a key that pairs the models' rows. Save it with an id."
                )
            raise Question(
                "key", "Which column pairs the rows of the models?", [c.name for c in rest]
            )
        has_row_ids = file.is_whole and any(
            c.is_unique and c.title.is_id and not _is_counter(c) for c in rest
        )
        if keys or (is_named and not has_row_ids):
            text = f"Does {quote(column.name)} name models, whose rows must not be pooled?"
            raise Question("model-column", text, [column.name, NONE])
    return None


def _keys_within(
    model: Candidate, columns: Sequence[Candidate], truth: Candidate, is_likely: bool
) -> list[list[Candidate]]:
    """Those that each model has once, with one truth."""
    rows = len(model.values)
    ids = sorted((c for c in columns if not c.is_unique), key=lambda c: not c.title.is_id)
    keys = [[c] for c in ids if c.distinct * model.distinct >= rows >= 1.5 * c.distinct]
    keys = [key for key in keys if is_likely or key[0].distinct * model.distinct == rows > 20]
    keys += [ids] * (is_likely and len(ids) > 1)
    return [
        key
        for key in keys
        if _identifies([model, *key])
        and _texts([truth, *key]).n_unique() == _texts(key).n_unique() <= rows / 1.5
    ]
