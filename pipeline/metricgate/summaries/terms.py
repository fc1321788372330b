"""Terms: what metrics ask the summaries to hold.

A metric is built before any row is read. Each time it asks for a sum, a count or something from an
ordering, it gets back a column that will hold the answer for every slice. Equal requests share one.
"""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from metricgate.core.errors import ConfigError
from metricgate.summaries.arrays import Floats
from metricgate.summaries.buckets import BUCKETS
from metricgate.summaries.contrast.asked import OfASide, OfBoth

ROWS = pl.col("rows")
WEIGHT = pl.col("weight")
IS_REPLICATE = pl.col("is_replicate")
# With replicates: what a typical row of the slice weighs, and a typical unit.
ROW_GRAIN, UNIT_GRAIN = pl.col("row_grain"), pl.col("unit_grain")

# The columns of a class in a confusion matrix, taken against all others.
LABEL, POSITION = pl.col("label"), pl.col("position")
TP, FP, FN, TN = pl.col("tp"), pl.col("fp"), pl.col("fn"), pl.col("tn")

# The columns of a cell, a row or a column of a table of counts.
COUNT, TRUTH, PREDICTION = pl.col("count"), pl.col("truth"), pl.col("prediction")
IS_NOISE, IS_LARGEST = pl.col("is_noise"), pl.col("is_largest")

# The columns of a step down an ordering, beside TP, FP, ROWS and WEIGHT: the weights with exactly
# its score, and those of its whole slice.
TIED_POSITIVES, TIED_NEGATIVES = pl.col("tied_positives"), pl.col("tied_negatives")
POSITIVES, NEGATIVES = pl.col("positives"), pl.col("negatives")

# Of a task with groups: its keys as text. Where a group keeps its rows, also 1 over how many of
# them are in the slice, and a mark on one of those.
GROUP_NAME, SHARE_OF_GROUP, IS_GROUP_HEAD = "__name", "__share", "__head"

Level = Literal["cells", "truths", "predictions"]

_NOT_ROW_BY_ROW = (
    "has a row expression that looks at other rows, as .mean(), .over(), .shift(), .rank() and "
    "pl.len() do. Rows are read in batches, so its value would depend on their size. Combine "
    "rows.sum(), rows.mean() and rows.squares() outside the row expression, or add the column "
    "to the data beforehand."
)


def _is_row_by_row(expression: pl.Expr) -> bool:
    """Polars judges `replace` and Python functions only with a schema, and there is none yet."""
    meta, columns = expression.meta, expression.meta.root_names()
    for schema in (None, dict.fromkeys(columns, pl.Float64())):
        with suppress(pl.exceptions.PolarsError):
            keeps_rows = not columns or meta.is_length_preserving(schema=schema)
            if keeps_rows and meta.is_row_separable(schema=schema):
                return True
    return False


@dataclass
class Named:
    """Expressions under generated names. An expression that is added again keeps its name."""

    prefix: str
    row_by_row: bool = False  # they are computed on batches, and must not notice that
    expressions: dict[str, pl.Expr] = field(default_factory=dict)
    _by_text: dict[str, list[str]] = field(default_factory=dict)

    def find(self, expression: pl.Expr) -> str | None:
        alike = self._by_text.get(str(expression), [])
        return next((name for name in alike if self.expressions[name].meta.eq(expression)), None)

    def add(self, expression: pl.Expr) -> str:
        name = self.find(expression) or f"{self.prefix}#{len(self.expressions)}"
        if name not in self.expressions:
            if self.row_by_row and not _is_row_by_row(expression):
                raise ConfigError(_NOT_ROW_BY_ROW)
            self._by_text.setdefault(str(expression), []).append(name)
            self.expressions[name] = expression
        return name


@dataclass(frozen=True)
class Sum:
    """The weighted sum of a row column, or of 1, split by a column that counts up to `levels`."""

    value: str | None
    by: str | None = None
    levels: int = 1

    @property
    def names(self) -> list[str]:
        return [f"sum({self.value} by {self.by}={level})" for level in range(self.levels)]


@dataclass
class Counts:
    """What is asked of the weights per truth and prediction."""

    name: str
    truth: str
    prediction: str
    weighted: bool
    class_terms: Named
    held_class_terms: Named
    tallies: dict[Level, Named]
    margin_terms: dict[str, Callable[[pl.DataFrame, pl.DataFrame], Floats]]
    of_classes: bool = False  # both columns hold the evaluation's classes
    noise: str | None = None  # the prediction whose rows each stand alone
    # Both columns are lists of positions among the classes, paired up. One past the last class
    # stands for no label, and the next for the row itself, which each row has once on both sides.
    of_sets: bool = False
    each_class: bool = False  # keep the four counts of every class
    ordered: bool = False  # a term depends on the order of the classes
    cell_terms: dict[str, Callable[..., tuple[Floats, Floats]]] = field(default_factory=dict)

    def over_classes(self, aggregation: pl.Expr, *, held: bool = False) -> pl.Expr:
        """Aggregate LABEL, POSITION, TP, FP, FN and TN over a slice's classes, in their order.

        What is `held` is the same in every replicate, and may use the grains too.
        """
        return pl.col((self.held_class_terms if held else self.class_terms).add(aggregation))

    def tally(self, level: Level, value: pl.Expr) -> pl.Expr:
        """Sum an expression of COUNT over the table's cells, or over one of its margins."""
        named = self.tallies.setdefault(level, Named(f"{self.name} {level}"))
        return pl.col(named.add(value))

    def of_margins(self, function: Callable[[pl.DataFrame, pl.DataFrame], Floats]) -> pl.Expr:
        """One number a slice from both margins, each a frame of slice, count and is_noise."""
        name = f"{self.name} {function.__qualname__}"
        self.margin_terms[name] = function
        return pl.col(name)

    def of_cells(self, function: Callable[..., tuple[Floats, Floats]]) -> tuple[pl.Expr, pl.Expr]:
        """Two columns from all cells, their `Split` over buckets, and the `Replicates`."""
        name = f"{self.name} {function.__qualname__}"
        self.cell_terms[name] = function
        return pl.col(f"{name} 0"), pl.col(f"{name} 1")


@dataclass(frozen=True)
class Slopes:
    """How a step's value moves with its counts. They give each row's influence on the mean."""

    tp: pl.Expr | None = None
    fp: pl.Expr | None = None
    tied_negatives: pl.Expr | None = None
    by_rate: bool = False  # the value knows negatives only as a share of all negatives


@dataclass(frozen=True)
class Point:
    """One step of an ordering, as columns. They are NaN where no step qualified."""

    name: str

    def __getitem__(self, column: Literal["merit", "score", "tp", "fp"]) -> pl.Expr:
        return pl.col(f"{self.name} {column}")

    def resampled(self, column: Literal["tp", "fp"]) -> pl.Expr:
        """The count at this score in each replicate; `point[column]` stays as it is."""
        return pl.col(f"{self.name} resampled {column}")


@dataclass
class Ordering:
    """What is asked of rows sorted by falling score. Steps are the scores of positive rows."""

    name: str
    parts: tuple[tuple[str, str], ...]  # score and is-positive columns; several are pooled
    where: str | None
    against_rows: bool  # every row, whatever `where` says, is also a negative of weight 1
    means: Named
    merits: Named
    slopes: dict[str, Slopes] = field(default_factory=dict)
    resampled: set[str] = field(default_factory=set)
    drawn: pl.Expr | None = None  # which steps of the overall slice to keep for curves
    every_score: bool = False  # make a step of every score

    def total(self, of: Literal["positives", "negatives"], *, held: bool = False) -> pl.Expr:
        return pl.col(f"{self.name} {'held ' if held else ''}{of}")

    def mean(self, value: pl.Expr, slopes: Slopes | None = None) -> pl.Expr:
        """The mean over positives of their step's value. With slopes, it has replicates."""
        name = self.means.add(value)
        if slopes:
            self.slopes[name] = slopes
        return pl.col(name)

    def best(self, merit: pl.Expr, *, resampled: bool = False, any_score: bool = False) -> Point:
        """The step of highest merit, and of those the first. A null merit rules a step out."""
        self.every_score |= any_score
        name = self.merits.add(merit if any_score else pl.when(TIED_POSITIVES > 0).then(merit))
        if resampled:
            self.resampled.add(name)
        return Point(name)


@dataclass
class Contrasted:
    """What is asked of one column of a side, against the same column of its reference."""

    name: str
    over: dict[int, Named] = field(default_factory=dict)  # by the number of bins

    def __getitem__(self, of_both: OfBoth) -> pl.Expr:
        return pl.col(f"{self.name} {of_both}")

    def own(self, what: OfASide) -> pl.Expr:
        return pl.col(f"{self.name} {what}")

    def reference(self, what: OfASide) -> pl.Expr:
        return pl.col(f"{self.name} reference {what}")

    def over_bins(self, bins: int, aggregation: pl.Expr) -> pl.Expr:
        """Aggregate a slice's bins, of those that either side has rows in.

        Numbers are cut at the reference's quantiles. Each text has a bin, as have missing values.
        """
        named = self.over.setdefault(bins, Named(f"{self.name} in {bins} bins"))
        return pl.col(named.add(aggregation))


@dataclass
class Terms:
    """All that one evaluation asks for, over all of its models."""

    with_replicates: bool
    has_units: bool = False  # buckets are hashed from them
    shared: Named = field(default_factory=lambda: Named("shared", row_by_row=True))
    derived: Named = field(default_factory=lambda: Named("derived"))
    columns: Named = field(default_factory=lambda: Named("row", row_by_row=True))
    sums: dict[Sum, None] = field(default_factory=dict)
    overall_sums: dict[Sum, None] = field(default_factory=dict)
    maxima: dict[str, None] = field(default_factory=dict)
    products: dict[tuple[str, str], None] = field(default_factory=dict)
    counts: dict[str, Counts] = field(default_factory=dict)
    orderings: dict[str, Ordering] = field(default_factory=dict)
    pairs: dict[tuple[str, str], None] = field(default_factory=dict)
    sampled: dict[str, None] = field(default_factory=dict)
    grained: dict[str, None] = field(default_factory=dict)
    serial: dict[str, None] = field(default_factory=dict)
    of_groups: dict[str, Named] = field(default_factory=dict)  # by table
    furthest: dict[str, tuple[str, ...]] = field(default_factory=dict)
    contrasts: dict[str, Contrasted] = field(default_factory=dict)  # by column

    @property
    def buckets(self) -> int:
        return BUCKETS if self.with_replicates else 1

    @property
    def per_slice(self) -> int:
        return BUCKETS + 1 if self.with_replicates else 1

    def is_paired(self, ordering: str) -> bool:
        return any(ordering in pair for pair in self.pairs)

    def row_columns(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows, wanted = batch.lazy(), self.columns.expressions
        for name, expression in self.shared.expressions.items():
            rows = rows.with_columns(expression.alias(name))
        return rows.with_columns(**wanted).select(list(wanted)).collect(engine="in-memory")

    def with_derived(
        self, totals: pl.DataFrame, only: Container[str] | None = None
    ) -> pl.DataFrame:
        for name, expression in self.derived.expressions.items():
            if only is None or name in only:
                totals = totals.with_columns(expression.alias(name))
        return totals

    def read_by(self, expressions: Iterable[pl.Expr]) -> set[str]:
        """The columns that these need, directly or through those that are derived."""
        names = {name for each in expressions for name in each.meta.root_names()}
        for name, expression in reversed(self.derived.expressions.items()):
            if name in names:
                names.update(expression.meta.root_names())
        return names

    def share(self, expression: pl.Expr) -> pl.Expr:
        """A row column that is computed once, however many expressions use it."""
        return pl.col(self.shared.add(expression))

    def derive(self, expression: pl.Expr) -> pl.Expr:
        """The same for an expression over terms."""
        return pl.col(self.derived.add(expression))

    def of_group(self, aggregation: pl.Expr, table: str = "") -> pl.Expr:
        """A row column: an aggregate of the group's rows in the slice, or in another table.

        It sees only that table's columns, and is null where the group has no rows there.
        """
        named = self.of_groups.setdefault(table, Named(f"group {table}"))
        return pl.col(named.add(aggregation))

    def contrast(self, column: str) -> Contrasted:
        return self.contrasts.setdefault(column, Contrasted(f"contrast#{len(self.contrasts)}"))

    def furthest_groups(self, change: pl.Expr, *kept: pl.Expr) -> tuple[str, ...]:
        """Keep these columns of the few groups whose change is furthest from 0, to either side."""
        name, *others = map(self._number, (change, *kept))
        self.furthest[name] = tuple(others)
        return name, *others

    def sum(self, value: pl.Expr) -> pl.Expr:
        return self.sums_by(value, None, 1)[0]

    def sums_by(self, value: pl.Expr | None, by: pl.Expr | None, levels: int) -> list[pl.Expr]:
        term = self._sum(value, by, levels)
        self.sums[term] = None
        return [pl.col(name) for name in term.names]

    def overall_sums_by(self, value: pl.Expr | None, by: pl.Expr, levels: int) -> Sum:
        """The same for all rows together, as curves need it."""
        term = self._sum(value, by, levels)
        self.overall_sums[term] = None
        return term

    def max(self, value: pl.Expr) -> pl.Expr:
        name = self._number(value)
        self.maxima[name] = None
        return pl.col(f"max({name})")

    def centred_product(self, left: pl.Expr, right: pl.Expr) -> pl.Expr:
        """The weighted sum of (left - its mean) * (right - its mean), free of cancellation."""
        a, b = self._number(left), self._number(right)
        self.products[a, b] = None
        offsets = pl.col(f"offset({a})") * (pl.col(f"offset({b})") / WEIGHT)
        return pl.col(f"product({a}, {b})") - offsets

    def counts_of(
        self,
        truth: pl.Expr,
        prediction: pl.Expr,
        *,
        weighted: bool = True,
        of_classes: bool = False,
        noise: str | None = None,
        of_sets: bool = False,
    ) -> Counts:
        columns = self.columns.add(truth), self.columns.add(prediction), weighted
        name = f"counts{columns}"
        asked = Counts(
            name, *columns, Named(name), Named(f"{name} held"), {}, {}, of_classes, noise, of_sets
        )
        return self.counts.setdefault(name, asked)

    def ordering(
        self,
        *parts: tuple[pl.Expr, pl.Expr],
        where: pl.Expr | None = None,
        against_rows: bool = False,
    ) -> Ordering:
        columns = tuple((self._number(score), self.columns.add(is_in)) for score, is_in in parts)
        kept = None if where is None else self.columns.add(where)
        name = f"ordering({columns}, {kept}, {against_rows})"
        means, merits = (Named(f"{name} {kind}", row_by_row=True) for kind in ("mean", "best"))
        ordering = Ordering(name, columns, kept, against_rows, means, merits)
        return self.orderings.setdefault(name, ordering)

    def find_ordering(self, score: pl.Expr, is_positive: pl.Expr) -> Ordering | None:
        """The ordering of all rows by this score, if something has asked for it."""
        parts = ((self.columns.find(score.cast(pl.Float64)), self.columns.find(is_positive)),)
        return self.orderings.get(f"ordering({parts}, None, False)")

    def joint_misranking(self, one: Ordering, other: Ordering) -> tuple[pl.Expr, pl.Expr]:
        """Over positives, and over negatives: the summed product of a row's two misrankings.

        A misranking is twice the rows of the other class on its wrong side, plus those that tie.
        """
        self.pairs[one.name, other.name] = None
        name = f"pair({one.name}, {other.name})"
        return pl.col(f"{name} positives"), pl.col(f"{name} negatives")

    def sample(self, value: pl.Expr) -> str:
        """Keep this column for a fixed sample of the rows."""
        name = self._number(value)
        self.sampled[name] = None
        return name

    def unit_grain(self, weight: pl.Expr) -> pl.Expr:
        """What a typical unit adds to a sum of weights that `sums_by` gave."""
        name = weight.meta.output_name()
        self.grained[name] = None
        return pl.col(f"unit_grain({name})")

    def is_serial(self, value: pl.Expr) -> pl.Expr:
        """Whether a row's value resembles that of the next row, as in a time series."""
        name = self._number(value)
        self.serial[name] = None
        return pl.col(f"serial({name})") > 0

    def _number(self, value: pl.Expr) -> str:
        return self.columns.add(value.cast(pl.Float64))

    def _sum(self, value: pl.Expr | None, by: pl.Expr | None, levels: int) -> Sum:
        return Sum(
            None if value is None else self._number(value),
            None if by is None else self.columns.add(by.cast(pl.UInt8)),
            levels,
        )
