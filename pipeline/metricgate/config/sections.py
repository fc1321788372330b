"""The keys of a config and the types that they take."""

from typing import Any, Literal

from pydantic import Field

from metricgate.config.keys import (
    ColumnType,
    Confidence,
    Edges,
    Guards,
    Later,
    MetricName,
    OneOrMore,
    Section,
    Share,
    Text,
    key,
    required,
)
from metricgate.config.read_options import ReadSection
from metricgate.core.job import Direction

MOST_QUANTILES = 1000


class JoinSection(Section):
    dataset: Text = required("The dataset whose columns are added to each row.")
    key: OneOrMore[Text] = required(
        "The column or columns that both sides share, or position for row order.", min_length=1
    )
    if_repeated: Literal["first", "last"] | None = Field(
        None, description="Which of the joined side's rows with one key counts. Default: refuse."
    )
    min_coverage: Share | None = Field(
        None, description="The least share of rows that must find a match. Default: all."
    )
    min_used: Share | None = Field(
        None, description="The least share of the joined side's rows that must be matched."
    )
    fill: dict[str, str] = Field({}, description="The value of a joined column where none matches.")


class DatasetSection(Section):
    path: Text | None = key("A file, glob, folder or s3:// address, relative to this file.")
    query: Text | None = key("SQL that gives the rows, run on `connection`.")
    connection: Text | None = key("A database URL. Take its password from ${env.NAME}.")
    read: Later[ReadSection] | None = key("Settles what a file leaves ambiguous.")
    types: dict[str, ColumnType] = key("The type of a column, where the file leaves it open.", {})
    schema_: Later[str | dict[str, Any]] | None = key(
        "A data contract in Pandera's vocabulary: a YAML file, or its content.", alias="schema"
    )
    join: OneOrMore[Later[JoinSection]] = key("Adds other datasets' columns, such as labels.", [])
    columns: dict[str, Text] = key("New columns, each an SQL expression. After `join`.", {})
    where: Text | None = key("An SQL condition that picks the rows. After `columns`.")
    max_invalid: float = key("The share of bad rows that may be set aside.", 0.0, ge=0, lt=1)


class ModelSection(Section):
    """A task adds the keys of its models."""

    dataset: Text | None = key("The dataset with this model's columns. Default: the evaluation's.")


class CustomMetricSection(Section):
    formula: Text = required("Arithmetic on other metrics, such as (5 * fn + fp) / total_weight.")
    better: Direction | None = key("Which way is better.")


class SliceSection(Section):
    column: Text = required("The column that splits the rows.")
    bins: Edges = key("Rising edges; a bin includes its lower edge.", [], min_length=1)
    quantiles: int | None = key(
        "How many slices of equal size, from the lowest values up: 10 for deciles.",
        ge=2,
        le=MOST_QUANTILES,
    )
    every: Text | None = key("The length of a time window: 6h, 1d, 1w, 1mo, 1q or 1y.")
    timezone: Text = key("The zone in which windows begin, such as Europe/Berlin.", "UTC")


class UnitSection(Section):
    column: Text = required("The column of times.")
    every: Text = required("The length of a window, such as 1w: longer than errors stay alike.")
    timezone: Text = key("The zone in which windows begin, such as Europe/Berlin.", "UTC")


class RuleSection(Section):
    expect: Text = required("A condition, such as recall >= overall.recall - 0.1.")
    name: Text | None = key("How results name the rule. Default: its condition.")
    severity: Literal["fail", "warn"] = key("The status of a violation.", "fail")
    slice: dict[str, Text] = key("Judge one slice, such as {split: test}.", {}, min_length=1)
    for_each: OneOrMore[Text] = key("Judge each slice of these columns.", [], min_length=1)
    across: OneOrMore[Text] = key(
        "The slices that min, max, mean, median and std are over.", [], min_length=1
    )
    except_: dict[str, OneOrMore[Text]] = key(
        "The slices to leave out of for_each or across, such as {region: [test]}.",
        {},
        min_length=1,
        alias="except",
    )
    per_class: bool = key("Judge each class against the rest.", False)
    per_column: bool | list[Text] = key("In drift, judge each column: true, or a list.", False)
    limits: Later[str | dict[str, Any]] | None = key(
        "Each slice, class or column's `limit`, and a default: a mapping, a file or {path, read}."
    )
    min_rows: int = key("Skip slices with fewer rows.", 0, ge=0, lt=2**63)
    confidence: Confidence | None = key("Judge by an interval at this level, such as 0.95.")
    consecutive: int = key(
        "A violation only warns until it has come in so many runs in a row.", 1, ge=1, le=1000
    )
    if_undefined: Literal["fail", "warn", "skip"] | None = key(
        "The status when a value is undefined. Default: the severity."
    )
    if_inconclusive: Literal["fail", "warn", "skip", "pass"] | None = key(
        "The status when neither side is proven. Default: the severity; over many slices, warn."
    )
    models: OneOrMore[Text] = key(
        "The models to judge. Default: all but the baseline.", [], min_length=1
    )
    owner: Text | None = key("Who answers for a violation. Default: the config's owner.")
    runbook: Text | None = key("What to do about a violation: a web address, or a few words.")


class WaiverSection(Section):
    rule: Text = required("The rule's name or, if it has none, its condition.")
    by: Text = required("Who accepted the violation.")
    reason: Text = required("Why it was accepted, or the number of the decision.")
    until: Text = required("The last day or time of as_of that is covered.")
    since: Text | None = key("The first day or time of as_of that is covered. Default: any.")
    up_to: Text | None = key("The worst value that is covered. Default: any.")
    warn_days: int = key("The run warns in so many days before it lapses.", 7, ge=0, le=3660)
    params: dict[str, Text] = key("Cover only runs with these parameters.", {}, min_length=1)
    evaluation: Text | None = key("Cover only this evaluation.")
    model: Text | None = key("Cover only this model.")
    slice: dict[str, Text] = key("Cover only this slice, as {region: north}.", {}, min_length=1)
    class_: Text | None = key("Cover only this class of a per_class rule.", alias="class")
    column: Text | None = key("Cover only this column of a per_column rule.")


class SegmentsSection(Section):
    columns: OneOrMore[Text] = required("The columns to search, alone and in pairs.", min_length=1)
    metric: MetricName = required("The metric by which a segment is weak.")


class EvaluationSection(Section):
    """The keys that every task has."""

    dataset: Text | None = key("The dataset to read. May be left out when there is only one.")
    task: Text = required("The kind of prediction.")
    weight: Text | None = key("The column of row weights.")
    unit: Later[Text | UnitSection] | None = key(
        "What makes rows dependent: a column such as a customer id, or windows of time."
    )
    confidence: Confidence | None = key("Puts an interval at this level on every value.")
    models: dict[str, Later[ModelSection]] = key(
        "Several models on the same rows. Each takes the evaluation's keys unless it sets its own.",
        {},
        min_length=1,
    )
    baseline: Text | None = key("The model that the others are compared with.")
    metrics: OneOrMore[MetricName] | None = key("What to report. Default: a set for the task.")
    custom_metrics: dict[str, Later[str | CustomMetricSection]] = key("Metrics by formula.", {})
    slices: OneOrMore[Later[str | SliceSection | list[str | SliceSection]]] = key(
        "Groups to report on: a column, its bins, quantiles or time windows, or a list to cross.",
        [],
    )
    rules: OneOrMore[Later[str | RuleSection]] = key("The conditions that decide the verdict.", [])
    guards: Guards = key("Tunes or turns off the built-in rules, for this evaluation.")
    weak_segments: Later[SegmentsSection] | None = key("Searches for where the model does worst.")
    model_column: Text | None = key("In long data, the column that names each row's model.")
    min_used: Share | None = key(
        "The least share of a model's own rows that must have a row in `dataset`. Default: all."
    )
    key: OneOrMore[Text] = key(  # last, since it hides the function
        "The column or columns that pair the models' rows, or position for row order.",
        [],
        min_length=1,
    )


class NotifySection(Section):
    to: Text = required("An Apprise address, such as slack://... Take it from ${env.NAME}.")
    when: OneOrMore[Literal["fail", "error", "warn", "recovered"]] = key(
        "The endings of a run to tell of.", ["fail", "error", "recovered"], min_length=1
    )


class ConfigSection(Section):
    extends: OneOrMore[Text] = key(
        "The standards that this file builds on: YAML files, relative to this one.",
        [],
        min_length=1,
    )
    defaults: Later[dict[str, Any]] = key("Keys that every evaluation takes.", {})
    name: Text | None = key("The name that runs are stored under. Default: this file's stem.")
    store: Text = key("The folder or s3:// address of the results.", "results")
    owner: Text | None = key("Who answers for refused data, and for rules that name no owner.")
    runbook: Text | None = key("What to do about refused data, and where a rule has no runbook.")
    compare_since: Text | None = key("A date or time. Rules do not compare with earlier runs.")
    params: dict[str, str | None] = key("Defaults for ${name}; --param overrides them.", {})
    datasets: dict[str, Later[str | DatasetSection | None]] = key("The inputs, by name.", {})
    evaluations: dict[str, Later[EvaluationSection]] = required(
        "What to measure and judge, by name.", min_length=1
    )
    guards: Guards = key("Tunes or turns off the built-in rules, for all evaluations.")
    waivers: OneOrMore[Later[WaiverSection]] = key("Violations that are accepted for a time.", [])
    notify: OneOrMore[Later[str | NotifySection]] = key("Who is told how a run ended.", [])
