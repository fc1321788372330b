"""What a task looks for its models in, what it finds, and the options that overrule it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from metricgate.core.errors import ConfigError
from metricgate.core.wording import in_prose, quote
from metricgate.starter import names
from metricgate.starter.columns import Candidate
from metricgate.starter.guesses import NONE, Choice, File, Keys, Option, Question, Sample
from metricgate.starter.names import Name
from metricgate.tasks.shared.guessing import evidence

TRUTH = Option("truth", "COLUMN", 'The column of true labels or values, or "y_{class}".')
PREDICTION = Option("prediction", "COLUMN", "A model's predictions; once for each model.", True)
SCORE = Option("score", "COLUMN", 'A model\'s score, list of scores or "p_{class}".', True)
SCORE_TYPE = Option("score-type", "TYPE", "probability, logit, rank or confidence.")
CLASSES = Option("classes", "A,B", "The labels in a list's order, or as pairs: code=label,...")
UNLABELLED = Option("unlabelled", "LABEL", "A truth that marks a row without a label.", True)
BASELINE = Option("baseline", "MODEL", "The model that the others are compared with.")
COMPARING = (
    TRUTH,
    PREDICTION,
    Option("key", "COLUMN", 'What pairs the rows of models, or "position".', True),
    Option("model-column", "COLUMN", "In long data, the column that names each row's model."),
    BASELINE,
)
CLASSIFYING = (*COMPARING, SCORE, SCORE_TYPE, CLASSES, UNLABELLED)


@dataclass(frozen=True)
class Model:
    title: Name
    keys: Keys
    columns: Sequence[Candidate]  # that it reads
    derived: Keys = field(default_factory=dict)  # for its dataset's `columns`
    classes: Choice | None = None  # the order of its lists

    def __or__(self, other: "Model") -> "Model":
        """One model with the columns of both."""
        return Model(
            self.title if self.title.subject else other.title,
            self.keys | other.keys,
            [*self.columns, *other.columns],
            self.derived | other.derived,
            self.classes or other.classes,
        )


@dataclass(frozen=True)
class Search:
    """One file's columns that may hold models. Of the truth, only its name and labels are here."""

    sample: Sample
    file: File
    columns: Sequence[Candidate]
    truth: Candidate  # each value once, so that nothing can be chosen for fitting its rows

    @property
    def where(self) -> str:
        return f" in {self.file.path}" if len(self.sample.files) > 1 else ""

    def told(self, option: str) -> list[Candidate] | None:
        """The columns that an option names here: [] for "none", and None if it is open."""
        given = self.sample.given.get(option, ())
        found = list(dict.fromkeys(filter(None, map(self.file.get, given))))
        return found or ([] if NONE in given else None)

    def ask(self, option: str, text: str, columns: Iterable[Candidate], *more: str) -> ConfigError:
        if choices := [*dict.fromkeys(column.name for column in columns), *more]:
            return Question(option, f"{text}{self.where}?", choices)
        return ConfigError(f"{self.file.path} has no column of predictions beside the truth.")

    def setting(self, option: str, about: str, choices: Sequence[str]) -> str | None:
        """`--option value` is for all columns, and `--option column=value` for one."""
        found = None
        for each in sorted(self.sample.given.get(option, ()), key=lambda each: "=" in each):
            column, _, value = each.rpartition("=")
            if column in ("", about, f"{self.file.name}.{about}"):
                found = value
        if found not in (None, *choices):
            raise ConfigError(f"for {quote(about)}, --{option} takes {in_prose(choices, 'or')}.")
        return found

    def settle(
        self, option: str, about: str, text: str, choices: Sequence[str], *, is_lone: bool
    ) -> str:
        if found := self.setting(option, about, choices):
            return found
        whose = f"{self.file.name}.{about}=" if self.where else "" if is_lone else f"{about}="
        raise Question(option, f"{text}{self.where}?", [whose + each for each in choices])

    def named_predictions(self, fitting: Sequence[Candidate]) -> list[Candidate]:
        """Those whose names leave no doubt. Several are models if they are named in one way."""
        named = [c for c in fitting if c.title.is_output and c.title.has(names.PREDICTION)]
        named = [c for c in named if not c.title.has(names.REMARK, names.PROBABILITY, names.LOGIT)]
        if subject := set(self.truth.title.subject):
            named = [c for c in named if subject <= set(c.title.subject)] or named
        # Of one column in two spellings, that in the truth's needs no translating.
        own = [c for c in named if evidence.shares_labels(c, self.truth)]
        named = [c for c in named if c in own or not any(evidence.is_renamed(c, o) for o in own)]
        ways = {tuple(w for w in c.title.words if Name(w).has(names.PREDICTION)) for c in named}
        if len(ways) > 1 or _are_runners_up(named):
            raise self.ask("prediction", "Which columns hold a model's predictions", named)
        return named

    def only_prediction(self, fitting: Sequence[Candidate], why: str) -> Model:
        """Where no name says which it is."""
        if len(fitting) == 1 and not (title := fitting[0].title).has(names.PAST):
            is_hinted = title.has(names.MAY_BE_PREDICTION, "scores?") and not title.subject
            has_words = (
                self.truth.is_discrete and not fitting[0].is_number and self.truth.distinct > 2
            )
            if len(self.columns) == 1 or is_hinted or has_words:
                return predicting(fitting[0], why)
        rest = [column for column in self.columns if column.is_single]
        raise self.ask("prediction", "Which column holds the predictions", [*fitting, *rest])


def _are_runners_up(columns: Sequence[Candidate]) -> bool:
    """A model's second choice never equals its first."""
    if len(columns) < 2 or not all(each.is_discrete and each.distinct > 2 for each in columns[:2]):
        return False
    return not (columns[0].keys == columns[1].keys).any()


def need_numbers(columns: Iterable[Candidate], role: str) -> None:
    for column in (each for each in columns if not each.is_number):
        raise ConfigError(f"{quote(column.name)} is not numbers, so it cannot be the {role}.")


def predicting(column: Candidate, why: str | None) -> Model:
    return Model(column.title, {"prediction": Choice(column.name, why)}, [column])


def translated(search: Search, column: Candidate, labels: dict[str, str], why: str | None) -> Model:
    """With its codes put into the truth's labels. Any other code becomes an empty cell."""
    name = unused_name(search, column, "label")
    cases = (f"WHEN {is_among(column, [code])} THEN {sql_text(labels[code])}" for code in labels)
    derived = {name: Choice(f"CASE {' '.join(cases)} END", why)}
    chosen = Choice(name, f"{quote(column.name)} in the truth's labels")
    return Model(column.title, {"prediction": chosen}, [column], derived)


def unused_name(search: Search, column: Candidate, form: str) -> str:
    """For a column that is derived from this one."""
    name = "_".join((*column.title.words, "as", form))
    while search.file.get(name):
        name += "_"
    return name


def is_among(column: Candidate, labels: Sequence[str]) -> str:
    is_plain = column.is_number or (
        column.labels <= {"0", "1"} and column.values.dtype.to_python() is bool
    )
    values = labels if is_plain else list(map(sql_text, labels))
    if len(values) == 1:
        return f"{sql_name(column.name)} = {values[0]}"
    return f"({sql_name(column.name)}) IN ({', '.join(values)})"


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
