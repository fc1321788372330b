"""A config once it is checked and resolved: all that the later steps know about it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from metricgate.core.placeholders import Secrets
from metricgate.core.task import Task
from metricgate.core.waivers import Waiver

if TYPE_CHECKING:
    from metricgate.language.nodes import Call, Node

Direction = Literal["higher", "lower"]
Status = Literal["pass", "warn", "fail", "skip"]
ScoreType = Literal["probability", "logit", "rank", "confidence"]


@dataclass(frozen=True)
class ReadOptions:
    """What a file leaves ambiguous. None means: work it out."""

    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    columns: tuple[str, ...] = ()  # the names, for a file without a header


# Keys that pair rows by their order. The last does so even where a column has the first's name.
BY_POSITION = ("position", "row order")


@dataclass(frozen=True)
class ModelRows:
    """The rows of some models in long data."""

    column: str
    values: tuple[str, ...]
    are_all: bool = False  # the data decides which models there are, and not the config


@dataclass(frozen=True)
class Join:
    dataset: str
    keys: tuple[str, ...]
    min_coverage: float | None = None  # None: all rows or, with `fill`, at least one
    fill: Mapping[str, str] = field(default_factory=dict)
    min_used: float | None = None  # None: all rows, if the joined side holds a model's columns
    if_repeated: Literal["first", "last"] | None = None
    # It brings models' columns, as `dataset.column`, to exactly one of the rows that `where` keeps.
    pairs: bool = False
    models: ModelRows | None = None  # it pairs each of these, whose columns are `model.column`


@dataclass(frozen=True)
class Dataset:
    """Rows from files, a database or a frame. Parameters are already filled in."""

    name: str
    path: str | None = None  # absolute or s3://; a file, a glob or a folder
    written_path: str | None = None  # where the path holds a secret: as the config has it
    version: int | None = None  # of a Delta table, where it is not to be the latest
    query: str | None = None
    connection: str | None = field(default=None, repr=False)
    read: ReadOptions = ReadOptions()
    types: Mapping[str, str] = field(default_factory=dict)
    contract: Any = None
    joins: tuple[Join, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    where: str | None = None
    max_invalid: float = 0.0
    view_of: str | None = None  # the dataset of the config that this one reads in another way
    only: ModelRows | None = None  # after `where`

    @property
    def written_name(self) -> str:
        return self.view_of or self.name


@dataclass(frozen=True)
class Model:
    """One model's columns, with the keys that it takes from its evaluation filled in."""

    name: str
    dataset: str | None = None  # where it is not the evaluation's
    prediction: str | None = None
    score: str | None = None
    scores: Mapping[str, str] | str | None = None  # class to column, or a "p_{class}" pattern
    threshold: float | None = None  # set whenever a binary score alone decides the labels
    score_type: ScoreType = "probability"
    higher_is: Literal["positive", "negative"] = "positive"
    settings: Mapping[str, Any] = field(default_factory=dict)  # keys that only its task knows
    metrics: tuple[Call, ...] = ()  # canonical: those listed, then those that rules name
    class_metrics: tuple[Call, ...] = ()  # computed for every class, as `recall(label='cat')`
    guard_metrics: tuple[Call, ...] = ()  # those of its metrics that only guards need


@dataclass(frozen=True)
class SliceKey:
    """A column that splits the rows: by its values, numeric bins, quantiles or time windows."""

    column: str
    bins: tuple[float, ...] = ()
    every: str | None = None
    timezone: str = "UTC"
    quantiles: int | None = None
    cuts: tuple[float, ...] = ()  # found in the data: the greatest value up to each quantile


# One key, or a cross of several. The empty slicing has the one slice `overall`.
Slicing = tuple[SliceKey, ...]


@dataclass(frozen=True)
class CustomMetric:
    formula: Node
    better: Direction | None = None


# In `limits`, for all that have no entry. The second does so even where a slice is called default.
ANY_OTHER = ("default", "(default)")


@dataclass(frozen=True)
class Each:
    """What a task's metrics can be asked of one at a time, and its rules can judge so."""

    noun: str  # a rule's key is `per_` and this
    argument: str  # of a metric
    example: str  # of such a metric

    @property
    def key(self) -> str:
        return f"per_{self.noun}"


PER_CLASS, PER_COLUMN = Each("class", "label", "recall"), Each("column", "column", "psi")


@dataclass(frozen=True)
class Rule:
    name: str  # the user's name for it, else its expression
    expect: Node  # metric calls in it are canonical
    severity: Literal["fail", "warn"] = "fail"
    slice: Mapping[str, str] = field(default_factory=dict)
    for_each: tuple[str, ...] = ()  # the columns of one of the evaluation's slicings
    across: tuple[str, ...] = ()
    left_out: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of those, by column
    each: Each | None = None
    parts: tuple[str, ...] = ()  # those that it judges so, where the config tells; not classes
    limits: Mapping[tuple[str, ...], float] | None = None  # by slice values, then by part
    min_rows: int = 0
    confidence: float | None = None
    consecutive: int = 1
    if_undefined: Status | None = None
    if_inconclusive: Status | None = None
    models: tuple[str, ...] = ()  # those that it judges
    guard: bool = False
    owner: str | None = None
    runbook: str | None = None


@dataclass(frozen=True)
class SegmentSearch:
    columns: tuple[str, ...]
    metric: Call
    as_written: bool = False  # text is not parsed, so that no cell of it makes a row bad
    models: tuple[str, ...] = ()  # those to search, if not all but the baseline
    shown: tuple[str, ...] = ()  # of the task's own columns, kept beside those that are searched


@dataclass(frozen=True)
class Evaluation:
    name: str
    dataset: str
    task: Task
    truth: str  # empty where the task has none
    models: tuple[Model, ...]
    baseline: str | None = None
    # The task's own keys, and what its checks have settled from the data.
    settings: Mapping[str, Any] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    weight: str | None = None
    unit: str | None = None
    unit_window: SliceKey | None = None  # set where the units are windows of that column's time
    confidence: float | None = None
    custom_metrics: Mapping[str, CustomMetric] = field(default_factory=dict)
    slicings: tuple[Slicing, ...] = ()  # those listed, then those that rules name; not `overall`
    rules: tuple[Rule, ...] = ()  # the user's, then the guards
    weak_segments: SegmentSearch | None = None
    key: tuple[str, ...] = ()  # by which its models' rows are paired, where they lie apart
    model_rows: ModelRows | None = None  # where its models come from a `model_column`
    side: str = ""  # set on one of `sides`

    @property
    def sides(self) -> tuple[Evaluation, ...]:
        """What reads a dataset for it: itself, or one copy for each of its task's inputs."""
        return (self,) if self.side else tuple(self.task.sides(self)) or (self,)

    @property
    def slice_columns(self) -> list[str]:
        """Those that are sliced by, or searched."""
        searched = self.weak_segments.columns if self.weak_segments else ()
        return list(dict.fromkeys([*(k.column for s in self.slicings for k in s), *searched]))

    @property
    def window_columns(self) -> set[str]:
        """Those that are sliced into windows of time."""
        return {key.column for each in self.slicings for key in each if key.every}

    @property
    def described_by(self) -> list[str]:
        """The columns that any task may have beside its own."""
        return list(dict.fromkeys(filter(None, [self.weight, self.unit, *self.slice_columns])))

    @property
    def has_plain_rows(self) -> bool:
        """Whether rows are independent and of equal weight."""
        return not (self.weight or self.unit)

    @property
    def needs_replicates(self) -> bool:
        return self.confidence is not None or any(rule.confidence for rule in self.rules)


@dataclass(frozen=True)
class Recipient:
    to: str = field(repr=False)  # as written: `${env.NAME}` is filled in only to send
    when: frozenset[str]
    place: str  # its file and line, by which it is named


Resolved = tuple[tuple[Evaluation, ...], Mapping[str, Dataset]]


@dataclass(frozen=True)
class Job:
    name: str
    store: str  # absolute or s3://
    params: Mapping[str, str]
    as_of: datetime  # UTC
    as_of_given: bool
    started_at: datetime
    datasets: Mapping[str, Dataset]
    evaluations: tuple[Evaluation, ...]
    name_given: bool = True  # else it is the file's, which other configs may have too
    owner: str | None = None
    runbook: str | None = None
    notify: tuple[Recipient, ...] = ()
    compare_since: datetime | None = None
    waivers: tuple[Waiver, ...] = ()
    record: str = ""  # JSON that rebuilds this job without its files; it holds no secret
    secrets: Secrets = field(default_factory=Secrets, repr=False)
    # The severity of each guard on the inputs that is on.
    input_guards: Mapping[str, Literal["warn", "fail"]] = field(default_factory=dict)
    # Its evaluations and datasets, given the models that each evaluation's `model_column` holds.
    with_models: Callable[[Mapping[str, Sequence[str]]], Resolved] | None = field(
        default=None, repr=False, compare=False
    )

    @property
    def sides(self) -> tuple[Evaluation, ...]:
        return tuple(side for evaluation in self.evaluations for side in evaluation.sides)
