"""Requirements as a Pandera schema: all that the rest of the package knows of Pandera."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from threading import Lock

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError

from metricgate.validation.requirements import BuiltIn, Requirement

# Pandera registers its backends on first use, without a lock of its own.
_FIRST_USE = Lock()


class Schema:
    """Finds the rows that fail each requirement.

    Pandera spends a millisecond or two on each column and check, whatever the row count. So all
    expressions go to it as one check, and are taken singly only for a batch that fails.
    """

    def __init__(self, requirements: Sequence[Requirement]) -> None:
        self._expressions: list[tuple[Requirement, pl.Expr]] = []
        self._built_in: list[tuple[Requirement, str, pa.DataFrameSchema]] = []
        checks: defaultdict[str, list[pa.Check]] = defaultdict(list)
        with _FIRST_USE:
            for place, requirement in enumerate(requirements):
                if isinstance(holds := requirement.holds, BuiltIn):
                    check = getattr(pa.Check, holds.name)(**holds.arguments)
                    checks[holds.column].append(check)
                    alone = {holds.column: pa.Column(checks=check, nullable=True)}
                    self._built_in.append((requirement, holds.column, pa.DataFrameSchema(alone)))
                else:
                    self._expressions.append(
                        (requirement, holds.fill_null(False).alias(str(place)))
                    )
            everywhere = [holds.all() for _, holds in self._expressions]
            self._schema = pa.DataFrameSchema(
                {name: pa.Column(checks=each, nullable=True) for name, each in checks.items()},
                checks=pa.Check(partial(_all_hold, everywhere), name="task"),
            )
            self._schema.get_backend(pl.DataFrame())

    def failures(self, rows: pl.DataFrame) -> list[tuple[Requirement, pl.Series]]:
        """Each requirement that some rows fail, with a mask of those rows."""
        # The context is local to the thread. It overrides PANDERA_VALIDATION_ENABLED and _DEPTH,
        # and the default of checking no values in a LazyFrame, which spares two copies.
        with config_context(
            validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA
        ):
            try:
                self._schema.validate(rows.lazy())
            except SchemaError:
                if failures := list(self._diagnose(rows)):
                    return failures
                raise  # a check that could not run must not pass
        return []

    def _diagnose(self, rows: pl.DataFrame) -> Iterator[tuple[Requirement, pl.Series]]:
        masks = rows.select(holds for _, holds in self._expressions)
        for (requirement, _), held in zip(self._expressions, masks, strict=True):
            if not held.all():
                yield requirement, ~held
        for requirement, name, alone in self._built_in:
            try:
                alone.validate(rows)
            except SchemaError as error:
                if not isinstance(cases := error.failure_cases, pl.DataFrame):
                    raise
                # A built-in check sees nothing but the value, so equal values fail alike.
                yield requirement, rows[name].is_in(cases.to_series().implode(), nulls_equal=True)


def _all_hold(conditions: list[pl.Expr], data: pa.PolarsData) -> bool:
    return all(data.lazyframe.select(conditions).collect(engine="in-memory").row(0))
