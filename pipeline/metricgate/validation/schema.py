"""Requirements as a Pandera schema: all that the rest of the package knows of Pandera."""

from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import Any

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context

from metricgate.validation.requirements import BuiltIn, Requirement

# Pandera registers its backends on first use, without a lock of its own.
_FIRST_USE = Lock()


class Schema:
    """Pandera spends a millisecond or two on each column and check, whatever the row count. So
    the expressions go to it as one check, and are taken singly only for a batch that fails."""

    def __init__(self, requirements: Sequence[Requirement]) -> None:
        self._requirements = requirements
        self._built_in: dict[int, tuple[pa.Check, str]] = {}
        by_column: dict[str, list[pa.Check]] = {}
        self._expressions: dict[int, pl.Expr] = {}
        with _FIRST_USE:
            for place, requirement in enumerate(requirements):
                if isinstance(holds := requirement.holds, BuiltIn):
                    check = getattr(pa.Check, holds.name)(**holds.arguments)
                    self._built_in[place] = check, holds.column
                    by_column.setdefault(holds.column, []).append(check)
                else:
                    self._expressions[place] = holds.fill_null(False).alias(str(place))
            everywhere = [holds.all() for holds in self._expressions.values()]
            self._schema = pa.DataFrameSchema(
                {
                    name: pa.Column(checks=checks, nullable=True)
                    for name, checks in by_column.items()
                },
                checks=pa.Check(partial(_all_hold, everywhere), name="task"),
            )
            self._schema.get_backend(pl.DataFrame())

    def failures(self, rows: pl.DataFrame) -> list[tuple[Requirement, pl.Series]]:
        """Each requirement that some rows fail, with a mask of those rows."""
        # The context is local to the thread, and overrides PANDERA_VALIDATION_ENABLED and _DEPTH.
        with config_context(
            validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA
        ):
            try:
                self._schema.validate(rows)
            except (pa.errors.SchemaError, pa.errors.SchemaErrors):
                return self._diagnose(rows)
        return []

    def _diagnose(self, rows: pl.DataFrame) -> list[tuple[Requirement, pl.Series]]:
        held = dict(zip(self._expressions, rows.select(self._expressions.values()), strict=True))
        for place, (check, column) in self._built_in.items():
            held[place] = check(rows.lazy(), column).check_output.collect().to_series()
        return [
            (self._requirements[place], ~mask) for place, mask in held.items() if not mask.all()
        ]


def _all_hold(conditions: list[pl.Expr], data: Any) -> bool:
    return not conditions or all(
        data.lazyframe.select(conditions).collect(engine="in-memory").row(0)
    )
