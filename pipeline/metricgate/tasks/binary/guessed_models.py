"""Which columns are a binary model's labels and scores, and which of them belong together."""

from collections.abc import Sequence

from metricgate.core.errors import ConfigError
from metricgate.core.wording import quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import NONE
from metricgate.tasks.binary.guessed_score_keys import Said, Scoring
from metricgate.tasks.binary.guessed_scores import Score, possible_scores
from metricgate.tasks.binary.guessed_sides import Sides
from metricgate.tasks.shared.guessing import evidence
from metricgate.tasks.shared.guessing.outputs import Model, Search, predicting, translated
from metricgate.tasks.shared.guessing.truth import find_truth

_OUTLIER = "anomaly|anomalous|outlier"
_MOST_OUTLIERS = 0.25
_CODES = {"-1", "0", "1"}


def find_models(search: Search, positive: str) -> list[Model]:
    sides = Sides.of(search.truth, positive)
    scores, are_told = possible_scores(search)
    labels = _labels(search, scores)
    said = [_said(search, column, why, sides, len(labels) == 1) for column, why in labels]
    paired = [(each, _score_behind(search, each, scores, are_told, len(said))) for each in said]
    used = [score for _, score in paired if score]
    alone = [score for score in scores if not any(score.is_same_model(each) for each in used)]
    if not are_told:
        if said and not used:
            _ask_for_score(search, alone, said[0].column)
        alone = [] if said else _without_labels(search, alone)
    is_lone = len(used) + len(alone) == 1
    models = [
        each.model | Scoring(search, sides, score, each, is_lone).model() if score else each.model
        for each, score in paired
    ]
    return models + [Scoring(search, sides, score, None, is_lone).model() for score in alone]


def _labels(search: Search, scores: Sequence[Score]) -> list[tuple[Candidate, str | None]]:
    """The columns of predicted labels, each with the evidence."""
    if (told := search.told("prediction")) is not None:
        for column in (each for each in told if not evidence.has_two_labels(each)):
            raise ConfigError(f"{quote(column.name)} has over two labels. Give scores as --score.")
        return [(column, None) for column in told]
    in_scores = {column for score in scores for column in score.columns}
    flags = [c for c in search.columns if evidence.has_two_labels(c) and c not in in_scores]
    if named := search.named_predictions(flags):
        return [(column, "by its name") for column in named]
    likely = [score for score in scores if score.is_sure or score.is_hinted or score.is_told]
    alike = [column for column in flags if evidence.shares_labels(column, search.truth)]
    hinted = [c for c in flags if c.title.has(names.MAY_BE_PREDICTION) and not c.title.subject]
    cut = [
        (column, f"a threshold on {quote(score.name)} gives it")
        for column in flags
        for score in likely
        if (column in alike or column in hinted)
        and abs(score.follows(column, max(column.labels))) == 1
    ]
    if len(dict(cut)) == 1:
        return [(column, why) for column, why in dict(cut).items()]
    is_sure = any(score.may_be_confidence for score in likely)
    doubtful = list(dict(cut)) or (flags if is_sure else [c for c in hinted if c in alike])
    # In other words, they may be the model's labels at its own threshold, or bands of its score.
    doubtful = doubtful or [
        column
        for column in flags
        if len(column.values) >= evidence.ROWS_TO_RULE_OUT_CHANCE
        and not column.title.has(names.REMARK)
        and any(abs(score.follows(column, max(column.labels))) == 1 for score in likely)
    ]
    if likely and not doubtful:
        return []
    if is_sure and len(found := [c for c in hinted if c in alike]) == 1 == len(alike):
        return [(found[0], "no other column has the truth's labels")]
    if likely or (scores and flags and (alike or len(search.columns) > 1) and hinted):
        raise search.ask(
            "prediction", "Which column holds the predicted labels", doubtful or flags, NONE
        )
    if not scores:
        why = "no other column has the truth's labels"
        return [(search.only_prediction(alike or flags, why).columns[0], why)]
    if alike:
        raise search.ask("prediction", "Which column holds the predicted labels", flags, NONE)
    return []


def _said(search: Search, column: Candidate, why: str | None, sides: Sides, is_lone: bool) -> Said:
    """Which of its codes is the positive label is never taken from how it fits the truth."""
    codes, truth = column.spellings, search.truth
    told = search.setting("predicted-positive", column.name, list(codes.values()))
    if told is None and evidence.shares_labels(column, truth):
        return Said(column, sides.positive, predicting(column, why))
    if told is None and sides.are_flags and _marks_outliers(column, search):
        told, why = "-1", "scikit-learn marks an outlier with -1, and the truth is named for them"
    else:
        text = f"Which value of {quote(column.name)} means {quote(sides.spellings[0])}"
        choices = list(codes.values())
        told = search.settle("predicted-positive", column.name, text, choices, is_lone=is_lone)
        why = None
    labels = {code: sides.spellings[code != told] for code in codes.values()}
    key = next(key for key, code in codes.items() if code == told)
    return Said(column, key, translated(search, column, labels, why))


def _marks_outliers(column: Candidate, search: Search) -> bool:
    """Outliers are few. Where they are not, a minority of -1 may as well be the normal rows."""
    truth = find_truth(search.sample).column
    is_named = truth.title.has(_OUTLIER) and not truth.title.has("no|not|non|normal")
    marks = (column.keys == "-1", truth.keys == "1")
    are_few = all(each.sum() <= _MOST_OUTLIERS * each.count() for each in marks)
    return is_named and column.labels == {"-1", "1"} and are_few


def _score_behind(
    search: Search, said: Said, scores: Sequence[Score], are_told: bool, models: int
) -> Score | None:
    """The score that gives these labels at some threshold, or is the confidence in them."""
    if are_told and len(scores) == 1 == models:
        return scores[0]
    subject = said.column.title.subject
    kin = [s for s in scores if subject == s.title.subject and s.title.has(names.SCORE)]
    named = [s for s in scores if s.is_sure or s.is_hinted or are_told or s in kin]
    own = [each for each in named if subject and set(subject) <= set(each.title.subject)]
    if models > 1 and own:
        scores = named = own
    fits = {each: abs(each.follows(said.column, said.positive)) for each in scores}
    found = (
        [each for each in named if fits[each] == 1]
        or [
            each
            for each in scores
            if fits[each] == 1 and (each.title.has(names.SCORE) or each.is_share)
        ]
        or [each for each in named if fits[each] >= evidence.NEARLY]
        or [
            each
            for each in named
            if (each.may_be_confidence or each.is_confidence_in(said.column))
            and (own or (models == 1 and not each.title.subject))
        ]
    )
    if len(found := _one_for_each_model(found)) > 1:
        text = f"Which is the score behind {quote(said.column.name)}"
        raise search.ask("score", text, (each.columns[-1] for each in found), NONE)
    return next(iter(found), None)


def _one_for_each_model(scores: Sequence[Score]) -> list[Score]:
    """A probability gives more metrics than its logit, and needs no labels as a confidence does."""
    kept: list[Score] = []
    for score in sorted(scores, key=lambda s: (not s.is_share, s.may_be_confidence, not s.is_sure)):
        if not any(score.is_same_model(each) for each in kept):
            kept.append(score)
    return kept


def _ask_for_score(search: Search, scores: Sequence[Score], labels: Candidate) -> None:
    """Scores that give none of the labels are another model's, features, or a confidence."""
    doubtful = [s for s in scores if s.is_sure or s.is_hinted or s.is_confidence_in(labels)]
    if doubtful:
        text = f"No threshold on a score gives {quote(labels.name)}. Which is the score"
        raise search.ask("score", text, (each.columns[-1] for each in doubtful), NONE)


def _without_labels(search: Search, scores: Sequence[Score]) -> list[Score]:
    sure = _one_for_each_model([each for each in scores if each.is_sure])
    hinted = [each for each in scores if each.is_hinted and not any(map(each.is_same_model, sure))]
    # `p_old` and `p_new` are two models, but `rain_prob` beside `score` may be a feature.
    ways = {tuple(w for w in each.title.words if names.Name(w).is_output) for each in sure}
    if (subject := search.truth.title.subject) and all(each.title.subject for each in sure):
        sure = [each for each in sure if set(subject) <= set(each.title.subject)] or sure
    are_peers = all(each.title.subject for each in sure)
    if sure and not hinted and len(ways) == 1 and (are_peers or len(sure) == 1):
        return sure
    rivals = [each for each in scores if each.title.has(names.SCORE) or each.is_share]
    shares = [
        each for each in rivals if each.is_share and (each.title.has(names.SCORE) or not hinted)
    ]
    if not sure and len(hinted) == 1 and (shares == hinted or rivals == hinted):
        return hinted
    has_codes = any(evidence.has_two_labels(c) and c.labels <= _CODES for c in search.columns)
    if not sure and len(scores) == 1 == len(shares):
        title, is_alone = shares[0].title, len(search.columns) <= len(shares[0].columns)
        is_own = title.subject == search.truth.title.subject or not has_codes
        if is_alone or (title.has(names.SCORE) and is_own):
            return shares
    columns = (c for each in [*sure, *hinted, *rivals, *scores] for c in each.columns)
    raise search.ask("score", "Which column holds the model's score", columns, *[NONE] * has_codes)
