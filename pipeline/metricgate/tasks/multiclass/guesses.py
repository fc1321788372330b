"""A first config for many classes, which is what labels are if no other task claims them."""

from collections.abc import Sequence
from dataclasses import replace

from metricgate.core.errors import ConfigError
from metricgate.core.wording import quote, shown
from metricgate.sources.column_uses import CLASS
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import NONE, Choice, Draft, Guesses, Question, Sample
from metricgate.tasks.shared.guessing import class_order, evidence, families, gaps, outputs
from metricgate.tasks.shared.guessing.comparison import compare, searches
from metricgate.tasks.shared.guessing.families import Family
from metricgate.tasks.shared.guessing.outputs import Model, Search
from metricgate.tasks.shared.guessing.truth import find_truth

# Of whole numbers: any few, those that count from 0 or 1, and those that are called labels.
_MOST_PLAIN, _MOST_COUNTED, _MOST_LABELLED = 5, 10, 20


def _claim(sample: Sample) -> str | None:
    truth = find_truth(sample).column
    count = len(evidence.real_labels(truth)) if truth.is_discrete else 0
    if count < 2:  # as where a file is sorted by its truth
        return None
    why = f"the truth has {count:,} labels"
    found = searches(sample)
    if not truth.is_number or any(map(_families, found)):
        return why
    named = [truth, *(c for each in found for c in each.columns if c.title.has(names.PREDICTION))]
    if any(c.title.has("class|classes|category|digit|ids?|idx|index") for c in named):
        return f"{why}, and is named for classes"
    most = _MOST_COUNTED if {"0", "1"} & truth.labels else _MOST_PLAIN
    most = _MOST_LABELLED if any(c.title.has("labels?") for c in named) else most
    return why if count <= most and not truth.title.has(names.AMOUNT) else None


def _families(search: Search) -> list[Family]:
    """The groups of columns, and the lists, that may hold a score for each class."""
    if (told := class_order.told_families(search)) or search.told("score") == []:
        return told
    columns, truth = search.columns, search.truth
    found = families.named_for_classes(columns, truth)
    found = [
        f
        for f in found
        if f.sums_to_one or f.is_named or (f.written == CLASS and not truth.is_number)
    ]
    found = [_with_absent_classes(search, family) for family in found]
    least = max(len(evidence.real_labels(truth)), 2)
    lists = [
        each
        for each in families.lists_among(columns)
        if each.sums_to_one or each.is_named or len(columns) == 1
    ]
    for family in [*lists, *families.summing_to_one(columns), *families.named_as_logits(columns)]:
        if len(family.parts) >= least and not any(
            set(f.columns) & set(family.columns) for f in found
        ):
            found.append(family)
    kept: list[Family] = []
    for family in sorted(found, key=lambda each: not each.sums_to_one):
        if family.sums_to_one or not any(family.ranks_as(each) for each in kept):
            kept.append(family)
    return kept


def _with_absent_classes(search: Search, family: Family) -> Family:
    """Without a common part of their names or a sum, nothing tells a class from a feature."""
    others = [c for c in search.columns if c.is_continuous and c not in family.columns]
    said = (c for c in search.columns if c.is_discrete and c.title.has(names.PREDICTION))
    if family.written != CLASS or family.sums_to_one or not others or any(said):
        return family
    if (told := search.sample.told("classes")) is None:
        text = f"Is {shown([c.name for c in others], 'or')} a class that this truth lacks?"
        raise Question("classes", text, form="the names of all the classes' columns, A,B,...")
    return Family(
        CLASS, family.members | {c.name: c for c in others if c.name in class_order.items_in(told)}
    )


def _find(search: Search) -> list[Model]:
    if single := [column for column in search.told("score") or () if column.vectors is None]:
        raise ConfigError(
            f"{quote(single[0].name)} is one score, but the truth has many labels. Give --score a"
            ' column of lists, or a pattern such as "p_{class}".'
        )
    scored = _families(search)
    models, is_told = [], bool(search.sample.given.get("score"))
    labels = _labels(search, scored)
    for column, why in labels:
        behind = [(f, given) for f in scored if (given := class_order.labels_of_highest(f, column))]
        if is_told and len(scored) == 1 == len(labels) and not behind:
            behind = [(scored[0], {})]
        if not behind:
            models.append(_predicting(search, column, why, {}))
            continue
        family, given = max(behind, key=lambda each: each[0].title.subject == column.title.subject)
        scored = [each for each in scored if each is not family]
        is_coded = not _has_truths_labels(column, search.truth)
        order, how = class_order.order_of(search, family, {} if is_coded else given)
        # Codes that count the places of the scores have their classes.
        is_counting = is_coded and len(given) == column.distinct
        codes = (
            {given[p]: k for p, k in zip(family.parts, order, strict=True) if p in given}
            if is_counting
            else {}
        )
        models.append(
            _predicting(search, column, why, codes) | _scoring(search, family, order, how)
        )
    if labels and scored and not is_told:
        scored = [each for each in scored if each.is_named or each.classes(search.truth)]
        is_apart = all([*(f.title.subject for f in scored), *(c.title.subject for c, _ in labels)])
        if scored and not is_apart and not any("scores" in model.keys for model in models):
            said = quote(labels[0][0].name)
            text = f"The highest score is not {said}. Which are the model's scores{search.where}?"
            raise Question("score", text, [*(each.written for each in scored), NONE])
        scored = scored if is_apart else []
    elif len(scored) > 1 and not is_told:
        scored = [f for f in scored if f.is_named or f.classes(search.truth)] or scored
    return models + [_scoring(search, f, *class_order.order_of(search, f, {})) for f in scored]


def _labels(search: Search, scored: Sequence[Family]) -> list[tuple[Candidate, str | None]]:
    if (told := search.told("prediction")) is not None and (told or scored):
        return [(_as_labels(column), None) for column in told]
    in_scores = {column for family in scored for column in family.columns}
    discrete = [c for c in map(_as_labels, search.columns) if c.is_discrete and c not in in_scores]
    if named := search.named_predictions(discrete):
        return [(column, "by its name") for column in named]
    alike = [column for column in discrete if evidence.shares_labels(column, search.truth)]
    if scored:
        given = [
            c
            for c in alike
            if c.distinct > 1 and any(class_order.labels_of_highest(f, c) for f in scored)
        ]
        return [(column, "the highest score gives it") for column in given[:1]]
    why = "no other column has the truth's labels"
    return [
        (search.only_prediction(alike or discrete[: len(search.columns) == 1], why).columns[0], why)
    ]


def _as_labels(column: Candidate) -> Candidate:
    is_one_hot = column.vectors is not None and families.is_one_hot(column.vectors)
    return Family(column.name, {"": column}).as_labels() if is_one_hot else column


def _has_truths_labels(column: Candidate, truth: Candidate) -> bool:
    return bool(column.labels & truth.labels)


def _predicting(search: Search, column: Candidate, why: str | None, codes: dict[str, str]) -> Model:
    if not column.is_discrete:
        raise ConfigError(f"{quote(column.name)} holds no labels, so it cannot be the prediction.")
    if codes:
        return outputs.translated(search, column, codes, "each code goes with one class's score")
    truth, parts = search.truth, list(column.spellings.values())
    unknown, unsaid = column.labels - truth.labels, evidence.real_labels(truth) - column.labels
    # Codes that count the classes from 0 or 1, while the truth numbers them in another way.
    labels = [label for key, label in truth.spellings.items() if key in evidence.real_labels(truth)]
    by_place = [{str(n): label for n, label in enumerate(labels, start)} for start in (0, 1)]
    is_far = 3 * len(unsaid) >= len(labels)  # a sample may well lack a few of many classes
    by_place = [each for each in by_place if is_far or labels[0] != next(iter(each))]
    places = next((each for each in by_place if column.labels <= each.keys()), {})
    if not places and all(each.isdecimal() for each in column.labels | truth.labels):
        shifts = ({str(int(k) + step): k for k in truth.labels} for step in (1, -1))
        places = next((each for each in shifts if column.labels == each.keys()), {})
    is_shifted = bool(places and unknown and unsaid) and truth.is_number
    if not is_shifted and _has_truths_labels(column, truth):
        own = truth.spellings
        if all(own.get(key, text) == text for key, text in column.spellings.items()):
            return outputs.predicting(column, why)
        labels = [own.get(key, text) for key, text in column.spellings.items()]
        codes = dict(zip(parts, labels, strict=True))
        return outputs.translated(search, column, codes, "the labels differ only in spelling")
    if (told := class_order.told_labels(search, parts)) == parts:
        classes = Choice(sorted({*parts, *truth.spellings.values()}, key=float))
        return replace(outputs.predicting(column, why), classes=classes)
    if told:
        return outputs.translated(search, column, dict(zip(parts, told, strict=True)), None)
    what = f"each value of {quote(column.name)}"
    if not is_shifted:
        raise class_order.ask_labels(search, parts, what)
    text = (
        f"{shown(unknown)} is only predicted and {shown(unsaid)} is never predicted, as if the "
        f"two numbered the classes differently. Which label does {what} stand for?"
    )
    readings = (
        zip(parts, each, strict=True) for each in ([places[k] for k in column.spellings], parts)
    )
    raise Question("classes", text, [",".join(map("=".join, each)) for each in readings])


def _scoring(search: Search, family: Family, order: list[str], why: str | None) -> Model:
    kind = None
    if told := search.setting("score-type", family.written, ("probability", "logit", "rank")):
        kind = Choice(told)
    elif family.is_logit:
        kind = Choice("logit", "by name, or as logarithms of probabilities")
    elif not family.sums_to_one:
        kind = Choice("rank", "they do not sum to 1")
    return class_order.scoring(family, order, why, kind)


def _draft(sample: Sample) -> Draft:
    draft, truth = compare(sample, _find, lambda _: ("mcc", 0)), find_truth(sample).column
    if "classes" in draft.keys or "scores" in draft.keys or not gaps.keeps_markers(sample, truth):
        return draft
    said = (c for search in searches(sample) for c, _ in _labels(search, _families(search)))
    labels = {
        k: v for c in (*said, truth) if c.labels & truth.labels for k, v in c.spellings.items()
    }
    classes = [label for label in labels.values() if label not in sample.given["unlabelled"]]
    return replace(
        draft, keys=draft.keys | {"classes": Choice(classes, "the labels that were seen")}
    )


GUESSES = Guesses(claim=_claim, turn=90, draft=_draft, options=outputs.CLASSIFYING)
