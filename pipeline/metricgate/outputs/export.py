"""Tables as JSON for programs and as CSV for spreadsheets."""

import codecs
import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import polars as pl
import polars.selectors as cs

from metricgate.core.errors import DataError
from metricgate.core.tables import Run
from metricgate.outputs.text import printable


def _json_escapes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error("json_escapes", _json_escapes)


def to_json(value: object) -> str:
    """One line of ASCII, which any terminal shows as text. Frames become lists of objects."""
    if isinstance(value, pl.DataFrame):
        # Polars writes a million rows in the time that Python takes for ten thousand.
        text = value.write_json().replace("\x7f", r"\u007f")
        return text if text.isascii() else text.encode("ascii", "json_escapes").decode()
    if isinstance(value, dict):
        members = (f"{json.dumps(key)}:{to_json(each)}" for key, each in value.items())
        return f"{{{','.join(members)}}}"
    return json.dumps(value, separators=(",", ":"), default=datetime.isoformat)


def run_json(run: Run) -> str:
    record = run.record
    return to_json(
        {
            **{key: record[key] for key in ("run_id", "name", "version", "status", "as_of")},
            "params": json.loads(record["params"] or "{}"),
            **{key: record[key] for key in ("rows_read", "rows_set_aside")},
            **{key: record[key] or [] for key in ("waivers", "warnings", "errors")},
            "metrics": run.metrics,
            "checks": run.checks,
        }
    )


def failure_json(config: Path, problems: Sequence[str], error: Exception) -> str:
    """What takes a run's place where there is no verdict."""
    run_id, version = (
        (error.run_id, error.version) if isinstance(error, DataError) else (None, None)
    )
    run: dict[str, object] = {"run_id": run_id, "version": version, "metrics": [], "checks": []}
    return to_json({"status": "error", "config": str(config), "errors": problems, **run})


def to_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    flat = table.with_columns(cs.by_dtype(pl.List(pl.String)).list.join(", "))
    return flat.with_columns(cs.string().map_batches(_inert, pl.String)).write_csv()


def _inert(texts: pl.Series) -> pl.Series:
    odd = texts.filter(texts.str.contains(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]")).unique()
    shown = texts.replace(odd, pl.Series(map(printable, odd), dtype=pl.String))
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    formula = r"""(^|;)([\s"]*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}])"""
    is_number = shown.str.contains(r"^-[0-9]+(\.[0-9]+)?$")
    return shown.zip_with(is_number, shown.str.replace_all(formula, "${1}'${2}"))
