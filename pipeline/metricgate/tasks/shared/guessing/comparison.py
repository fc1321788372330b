"""A draft from a truth and the models that a task finds in each file."""

from collections.abc import Callable, Sequence

from metricgate.core.errors import ConfigError
from metricgate.core.wording import in_prose, quote
from metricgate.sources.column_uses import CLASS
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import NONE, Choice, Draft, File, Keys, Question, Sample
from metricgate.tasks.shared.guessing import gaps, pairing
from metricgate.tasks.shared.guessing.outputs import Model, Search
from metricgate.tasks.shared.guessing.truth import Truth, find_truth

# A metric that all these models have, and what chance scores on it.
Gate = Callable[[Sequence[Model]], tuple[str, float]]


def searches(sample: Sample) -> list[Search]:
    """One for each file that holds a model."""
    truth = find_truth(sample)
    for option in ("prediction", "score"):
        for name in sample.given.get(option, ()):
            if name != NONE and CLASS not in name and not any(f.get(name) for f in sample.files):
                sample.files[-1].column(name)  # which says that there is none
    keys = pairing.keys_by_file(sample)
    labels = Candidate(truth.column.values.drop_nulls().unique().sort())
    found = []
    for file in sample.files:
        pool = [c for c in file.columns if c.distinct and c not in (*keys[file], *truth.made_from)]
        pool = [c for c in pool if not c.title.is_id and not c.title.has(names.WEIGHT)]
        pool = [c for c in pool if not _is_truth_again(sample, c, file, truth, len(pool))]
        search = Search(sample, file, pool, labels)
        is_scored = any(c.title.is_output or c.title.words == ("score",) for c in pool)
        is_told = search.told("prediction") or search.told("score")
        if file is not truth.file or len(sample.files) == 1 or is_scored or is_told:
            found.append(search)
    return found


def _is_truth_again(
    sample: Sample, column: Candidate, file: File, truth: Truth, among: int
) -> bool:
    """A model's file may repeat the truth, or use its name for the prediction."""
    if file is truth.file or column.name != truth.column.name or among == 1:
        return False
    return column.title.is_truth or pairing.are_equal(
        sample, (truth.file, truth.column), (file, column)
    )


def compare(
    sample: Sample,
    find: Callable[[Search], list[Model]],
    gate: Gate,
    own: Keys | None = None,
    *,
    has_labels: bool = True,
) -> Draft:
    """`own` are the task's keys that follow the truth."""
    truth = find_truth(sample)
    found = [(search.file, model) for search in searches(sample) for model in find(search)]
    models = [model for _, model in found]
    keys = {"truth": Choice(truth.column.name, truth.why)} | (own or {}) | _classes(models)
    long = pairing.long_data(sample, truth.column, [c for m in models for c in m.columns])
    keys |= long.keys if long else pairing.key_choice(sample)
    named = dict(zip(_names(sample, found), found, strict=True))
    if len(sample.files) > 1 or len(models) > 1:
        written = {
            name: Choice(
                ({} if file is truth.file else {"dataset": Choice(file.name)}) | model.keys
            )
            for name, (file, model) in named.items()
        }
        keys["models"] = Choice(written)
    else:
        keys |= models[0].keys
    if long and len(models) > 1:
        choices = [model.columns[0].name for model in models]
        raise Question("prediction", "Long data has one model's columns. Which?", choices)
    keys |= baseline(sample, long.models if long else list(named))
    datasets, notes = gaps.treat(sample, truth, found, has_labels=has_labels)
    for file in sample.files:
        derived = pairing.renamed_keys(sample, file)
        derived |= {k: v for each, model in found if each is file for k, v in model.derived.items()}
        if derived:
            datasets[file.name] = {"columns": Choice(derived)} | datasets.get(file.name, {})
    metric, chance = gate(models)
    at_home = [c for file, model in found if file is truth.file for c in model.columns]
    pairing_columns = long.columns if long else pairing.keys_by_file(sample)[truth.file]
    return Draft(
        keys=keys,
        rules=starter_rules(metric, chance, "baseline" in keys),
        file=truth.file,
        judged=[truth.column, *at_home],
        beside=[*truth.made_from, *pairing_columns],
        metric=metric,
        datasets=datasets,
        notes=[*notes, *_unread(sample, found)],
    )


def starter_rules(metric: str, chance: float, has_baseline: bool = False) -> list[Choice]:
    rules = [Choice(f"{metric} > {chance}", "only better than chance; raise it to what you need")]
    paired = {"expect": f"{metric} >= baseline.{metric} - 0.01", "confidence": 0.95}
    why = "shown to be no worse than the baseline, on the same rows"
    return rules + [Choice(paired, why)] * has_baseline


def baseline(sample: Sample, models: Sequence[str]) -> Keys:
    if told := sample.told("baseline"):
        if told not in models or len(models) == 1:
            raise ConfigError(
                f"--baseline takes one of several models, and here are {in_prose(models)}."
            )
        return {"baseline": Choice(told)}
    usual = [
        m for m in models if names.Name(m).has("base|baseline|old|champion|prod|production|current")
    ]
    if len(usual) == 1 < len(models):
        return {"baseline": Choice(usual[0], "by its name")}
    is_by_file = len(sample.files) > 1 and len(models) > 1
    return {"baseline": Choice(models[0], "its file was given first")} if is_by_file else {}


def _names(sample: Sample, found: Sequence[tuple[File, Model]]) -> list[str]:
    files = [file for file, _ in found]
    if len(set(files)) == len(files) and len(sample.files) > 1:
        return [file.name for file in files]
    starts = [(file.name,) * (len(sample.files) > 1) for file in files]
    for words in ([m.title.subject for _, m in found], [m.title.words for _, m in found]):
        texts = ["_".join((*start, *own)) for start, own in zip(starts, words, strict=True)]
        if len(set(texts)) == len(texts) and all(map(str.isidentifier, texts)):
            return texts
    return [f"model_{number}" for number in range(1, len(found) + 1)]


def _classes(models: Sequence[Model]) -> Keys:
    orders = [model.classes for model in models if model.classes]
    if any(each.value != orders[0].value for each in orders):
        raise ConfigError("the models list their classes in different orders. Give each a config.")
    return {"classes": orders[0]} if orders else {}


def _unread(sample: Sample, found: Sequence[tuple[File, Model]]) -> list[str]:
    read = {c.name for _, model in found for c in (*model.columns, *find_truth(sample).made_from)}
    left = [
        quote(c.name)
        for file in sample.files
        for c in file.columns
        if c.name not in read and (c.title.is_output or c.title.has("scores?|confidence"))
    ]
    truth = find_truth(sample).column
    alike = [
        quote(c.name)
        for c in (sample.files[0].columns if truth.distinct > 2 else ())
        if c.name not in read and quote(c.name) not in left and c.is_discrete
        if c.labels <= truth.labels and 2 * c.distinct > truth.distinct and c.distinct > 2
    ]
    return [
        f"Not judged, though {why}: {in_prose(dict.fromkeys(columns))}."
        for why, columns in (
            ("named like a model's output", left),
            ("in the truth's labels", alike),
        )
        if columns
    ]
