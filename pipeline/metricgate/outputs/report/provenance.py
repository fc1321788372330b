"""What a run read and what it ran with: enough to prove its numbers again."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from metricgate.core.wording import counted
from metricgate.outputs.blocks import Column, Table
from metricgate.outputs.details import Row
from metricgate.outputs.report.parts import MOST_ROWS, Listing
from metricgate.outputs.text import moment, number, params_text, printable

_MOST_CONFIG = 100_000  # characters
_LAYOUT: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1_000}


class _AsTyped(yaml.SafeDumper):
    """A config's scalars are stored as text, and need no quotes to stay so."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return yaml.resolver.BaseResolver().resolve(kind, value, implicit)

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        short = all(isinstance(each, str) and " " not in each for each in sequence)
        return super().represent_sequence(tag, sequence, short and len(sequence) <= 20)


def facts(record: Row) -> list[tuple[str, str]]:
    libraries = json.loads(record["library_versions"] or "{}")
    pairs = {
        "Run": record["run_id"],
        "Version": record["version"],
        "As of": moment(record["as_of"]),
        "Started": record["started_at"] and f"{record['started_at']:%Y-%m-%d %H:%M:%S} UTC",
        "Params": params_text(record["params"]),
        "Hash of the data": record["data_hash"],
        "Hash of the results": record["digest"],
        "metricgate": record["tool_version"],
        "Libraries": ", ".join(f"{name} {version}" for name, version in libraries.items()),
        "Table format": record["format_version"],
    }
    return [(term, str(text)) for term, text in pairs.items() if text]


def data_listings(record: Row) -> Iterator[Listing]:
    dataset = Column("dataset", "text")
    if datasets := record["datasets"]:
        rows = [[x["dataset"], f"{x['rows_read']:,}", f"{x['rows_set_aside']:,}"] for x in datasets]
        columns = [dataset, Column("rows read"), Column("set aside")]
        yield Listing(Table(columns, rows, caption="Datasets"))
    if joins := record["joins"]:
        rows = [
            [each["dataset"], each["joined"], number(each["coverage"]), number(each["used"])]
            for each in joins
        ]
        columns = [dataset, Column("joined", "text"), Column("coverage"), Column("used")]
        yield Listing(Table(columns, rows, caption="Joins"))
    for caption, files in (("Inputs", record["inputs"]), ("Kept copies", record["kept_inputs"])):
        if files:
            rows = [
                [
                    x["dataset"],
                    x["path"],
                    f"{x['bytes']:,}" if x["bytes"] else "",
                    x["sha256"] or "",
                ]
                for x in files[:MOST_ROWS]
            ]
            columns = [dataset, Column("path", "text"), Column("bytes"), Column("SHA-256", "text")]
            yield Listing(Table(columns, rows, caption=caption), total=len(files))


def configs(record: Row) -> Iterator[tuple[str, list[str]]]:
    """The title and lines of the config, and of each file that it names."""
    stored, room = json.loads(record["config"] or "{}"), _MOST_CONFIG
    documents = {"Config": stored.get("config"), **stored.get("files", {})}
    for title, document in documents.items():
        if document is None:
            continue
        size = len(json.dumps(document, ensure_ascii=False))
        if size > room:
            where = "the config column of the store's runs table"
            yield title, [f"{counted(size, 'character')}, too many for this page: see {where}."]
            continue
        room -= size
        text = document
        if not isinstance(document, str):
            plain = json.loads(json.dumps(document), parse_int=str, parse_float=str)
            text = yaml.dump(plain, None, _AsTyped, **_LAYOUT)
        yield title, [printable(line) for line in text.rstrip().split("\n")]
