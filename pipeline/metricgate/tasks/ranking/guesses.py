"""A first config for runs and their judgments."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from metricgate.core.errors import ConfigError
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import (
    NONE,
    Choice,
    Draft,
    File,
    Guesses,
    Keys,
    Option,
    Question,
    Sample,
)
from metricgate.tasks.ranking.checks import GRADE_NAMES
from metricgate.tasks.shared.guessing import outputs
from metricgate.tasks.shared.guessing.comparison import baseline, starter_rules

_QUERY = "query|queries|qid|topic"
_USER = "users?|userid|customer|session|question"
_ITEM = "items?|itemid|docs?|docid|docno|documents?|corpus|products?|movie|passages?|pid|sku"
_LIST = "recs|recommendations|recommended|retrieved|ranked|ranking|results"
_JUDGED = "qrels?|judge?ments?|labels?|truth|purchases|clicks|test|relevant|gold"
_METRIC = "ndcg(k=10)"

_OPTIONS = (
    Option("query", "COLUMN", "The column of queries or users, in a ranking."),
    Option("item", "COLUMN", "The column of ranked items, or of lists of them."),
    Option("rank", "COLUMN", "The column of each item's place, in place of a score."),
    Option("judgments", "NAME", "The file with the judged items, without its ending."),
    *(outputs.TRUTH, outputs.SCORE, outputs.BASELINE),
)


class _Found(NamedTuple):
    column: Candidate
    why: str | None = None

    @property
    def choice(self) -> Choice:
        return Choice(self.column.name, self.why)


def _is_list(column: Candidate) -> bool:
    cells = column.values
    return cells.dtype.is_nested() or bool(column.text.str.starts_with("[").all() and cells.count())


def _named(file: File, *roles: str) -> list[Candidate]:
    """Those with the first role that any has. An id comes before, say, the query's text."""
    for role in roles:
        if found := [each for each in file.columns if each.title.has(role)]:
            return [each for each in found if not each.title.without(role, names.ID)] or found
    return []


def _queries(file: File) -> list[Candidate]:
    found = _named(file, _QUERY, _USER)
    return [each for each in found if each.title.has("id|qid")] or found


def _items(file: File) -> list[Candidate]:
    lists = [each for each in _named(file, _LIST) if _is_list(each)]
    return lists or [each for each in _named(file, _ITEM) if not each.is_continuous]


def _ranks(file: File) -> list[Candidate]:
    return [each for each in _named(file, "rank|position") if each.is_number]


def _scores(file: File) -> list[Candidate]:
    roles = (names.SCORE, names.PREDICTION, names.PROBABILITY, "sim|similarity")
    return [each for each in file.columns if each.is_number and each.title.has(*roles)]


def _grades(file: File) -> list[Candidate]:
    found = [c for c in file.columns if c.title.is_truth or c.title.has(*GRADE_NAMES)]
    return [each for each in found if not each.title.has(names.SCORE, names.PREDICTION)]


def _claim(sample: Sample) -> str | None:
    if any(file.read.format == "trec_run" for file in sample.files):
        return "it is a TREC run"
    if not all(_queries(file) and _items(file) for file in sample.files):
        return None
    for file in sample.files:
        if _ranks(file) or any(_is_list(c) and c.title.has(_LIST) for c in _items(file)):
            return "items are listed in order"
        # Scored pairs of a user and an item may as well be a classifier's.
        if _scores(file) and _named(file, _QUERY) and not _queries(file)[0].is_unique:
            return "each query has several scored items"
    is_unscored = [len(file.columns) == 2 for file in sample.files]
    return "one file lists relevant pairs" if any(is_unscored) and not all(is_unscored) else None


def _find(
    sample: Sample, file: File, option: str, guess: Callable[[File], list[Candidate]]
) -> _Found:
    for told in reversed(sample.given.get(option, ())):
        if (column := file.get(told)) is not None:
            return _Found(column)
    if len(found := guess(file)) == 1:
        return _Found(found[0], "by its name")
    if told_name := sample.told(option) if len(sample.files) == 1 else None:
        file.column(told_name)  # which says that there is none
    choices = (each.name for each in found or file.columns)
    raise Question(option, f"Which column of {file.path} is the {option}?", choices)


def _judgments(sample: Sample) -> File | None:
    files = {file.name: file for file in sample.files}
    if len(files) == 1:
        return None
    if told := sample.told("judgments"):
        found = [file for name, file in files.items() if told in (name, file.path)]
    else:
        found = [file for file in sample.files if file.read.format == "trec_qrels"]
        found = found or [file for name, file in files.items() if names.Name(name).has(_JUDGED)]
        found = found or [file for file in sample.files if not (_scores(file) or _ranks(file))]
    if len(found) != 1:
        raise Question("judgments", "Which file says which items are relevant?", files)
    return found[0]


def _truth(sample: Sample, file: File, taken: list[Candidate], *, is_needed: bool) -> _Found | None:
    """The judgments may have none. Their `score`, as BEIR names it, is a grade."""
    others = [each for each in file.columns if each not in taken]
    if sample.told("truth") == NONE and not is_needed:
        return None
    if sample.told("truth") or is_needed or _grades(file) or _scores(file):
        return _find(sample, file, "truth", _grades if is_needed or _grades(file) else _scores)
    if numbers := [each.name for each in others if each.is_number]:
        raise Question("truth", f"Which column of {file.path} holds grades?", [*numbers, NONE])
    return None


def _models(sample: Sample, file: File, item: _Found) -> dict[str, Keys]:
    """By the name of the column that orders them."""
    if _is_list(item.column):
        return {item.column.name: {}}
    if told := sample.told("rank"):
        return {told: {"rank": Choice(file.column(told).name)}}
    if scores := [file.column(each) for each in sample.given.get("score", ())]:
        return {each.name: {"score": Choice(each.name)} for each in scores}
    if scores := [each for each in _scores(file) if each.name != sample.told("truth")]:
        return {each.name: {"score": Choice(each.name, "by its name")} for each in scores}
    if ranks := _ranks(file):
        return {each.name: {"rank": Choice(each.name, "by its name")} for each in ranks}
    numbers = (each.name for each in file.columns if each.is_number)
    raise Question("score", f"Which column of {file.path} orders the items, high first?", numbers)


def _draft(sample: Sample) -> Draft:
    judgments = _judgments(sample)
    runs = [file for file in sample.files if file is not judgments]
    if not judgments and runs[0].read.format:
        raise ConfigError("a TREC run needs its judgments: give both files, as init RUN QRELS.")
    queries = {file: _find(sample, file, "query", _queries) for file in sample.files}
    items = {file: _find(sample, file, "item", _items) for file in sample.files}
    judged, query, item = judgments or runs[0], queries[runs[0]], items[runs[0]]
    pair = [queries[judged].column, items[judged].column]
    truth = _truth(sample, judged, pair, is_needed=not judgments)

    keys = {"query": query.choice, "item": item.choice}
    if judgments:
        keys["judgments"] = Choice(judgments.name)
        keys |= {"judged_item": items[judged].choice} if pair[1].name != item.column.name else {}
    keys |= {"truth": truth.choice} if truth else {}
    models: dict[str, Keys] = {}
    for file in runs:
        orders = _models(sample, file, items[file])
        for order, own in orders.items():
            if items[file].column.name != item.column.name:
                own = {"item": items[file].choice} | own
            name = "_".join([file.name] * (len(runs) > 1) + [order] * (len(orders) > 1))
            models[name] = ({"dataset": Choice(file.name)} if len(runs) > 1 else {}) | own
    if len(models) == 1:
        keys |= models[""]
    else:
        keys["models"] = Choice({name: Choice(own) for name, own in models.items()})
        keys |= baseline(sample, list(models))

    # A query that a run lacks needs its slice too, so slices come from the judgments.
    by_query = queries[judged].column.values
    varying = [
        each
        for each in judged.columns
        if not each.is_single
        or by_query.to_frame("query").with_columns(value=each.values).n_unique() > pair[0].distinct
    ]
    least, *paired = starter_rules(_METRIC, 0, "baseline" in keys)
    return Draft(
        keys={"dataset": Choice(runs[0].name)} | keys,
        rules=[replace(least, guess="anything is found; raise it to what you need"), *paired],
        file=judged,
        beside=[*pair, *varying, *([truth.column] if truth else [])],
        metric=_METRIC,
        datasets={file.name: _read_as(file, queries[file], query) for file in sample.files},
    )


def _read_as(file: File, own: _Found, query: _Found) -> Keys:
    keys = {"read": Choice({"format": file.read.format})} if file.read.format else {}
    if file.get(query.column.name) is None:
        in_sql = outputs.sql_name(own.column.name)
        keys["columns"] = Choice({query.column.name: in_sql}, "the same queries")
    return keys


GUESSES = Guesses(claim=_claim, turn=20, draft=_draft, options=_OPTIONS)
