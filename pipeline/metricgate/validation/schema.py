"""Requirements as a Pandera schema: all that the rest of the package knows of Pandera."""

from collections import defaultdict
from collections.abc import Sequence
from threading import Lock

import pandera
import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError

from metricgate.sources import ROW
from metricgate.validation.requirements import BuiltIn, Requirement

PANDERA_VERSION = pandera.__version__

# Pandera registers its backends on first use, without a lock of its own.
_FIRST_USE = Lock()


class Schema:
    """Finds the rows that fail each requirement, each of which is a named Pandera check.

    Pandera spends a millisecond or two on each column and check, whatever the row count. So a batch
    first meets all expressions as one check, and their own checks only where that fails.
    """

    def __init__(self, requirements: Sequence[Requirement]) -> None:
        self._requirements = requirements
        self._expressions = {
            str(place): each.holds.fill_null(False).all()
            for place, each in enumerate(requirements)
            if not isinstance(each.holds, BuiltIn)
        }
        checks: defaultdict[str, list[pa.Check]] = defaultdict(list)
        with _FIRST_USE:
            for each in requirements:
                if isinstance(each.holds, BuiltIn):
                    checks[each.holds.column].append(_check(each))
            self._schema = pa.DataFrameSchema(
                {name: pa.Column(checks=each, nullable=True) for name, each in checks.items()},
                checks=pa.Check(lambda data: not self._suspects(data.lazyframe), name="all"),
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
                cleared = self._expressions.keys() - self._suspects(rows.lazy())
                failures = [
                    (requirement, failed)
                    for place, requirement in enumerate(self._requirements)
                    if str(place) not in cleared
                    and (failed := _failure_cases(requirement, rows)) is not None
                ]
                if failures:
                    return failures
                raise  # a check that could not run must not pass
        return []

    def _suspects(self, rows: pl.LazyFrame) -> set[str]:
        held = rows.select(**self._expressions).collect(engine="in-memory")
        return {each.name for each in held if not each.item()}


def _check(requirement: Requirement) -> pa.Check:
    holds, name = requirement.holds, str(requirement.fault)
    if isinstance(holds, BuiltIn):
        check: pa.Check = getattr(pa.Check, holds.name)(**holds.arguments)
        return check
    return pa.Check(lambda data: data.lazyframe.select(holds.fill_null(False)), name=name)


def _failure_cases(requirement: Requirement, rows: pl.DataFrame) -> pl.Series | None:
    """Which rows are among the cases that Pandera gives for the requirement's own check."""
    holds, check = requirement.holds, _check(requirement)
    if isinstance(holds, BuiltIn):  # it sees nothing but the value, so equal values fail alike
        schema = pa.DataFrameSchema({holds.column: pa.Column(checks=check, nullable=True)})
        read, telling = [], holds.column
    else:
        schema, read, telling = pa.DataFrameSchema(checks=check), holds.meta.root_names(), ROW
    try:
        schema.validate(rows.select(list(dict.fromkeys([telling, *read]))))
    except SchemaError as error:
        if not isinstance(cases := error.failure_cases, pl.DataFrame):
            raise
        return rows[telling].is_in(cases[telling].implode(), nulls_equal=True)
    return None
