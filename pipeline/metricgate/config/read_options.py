"""The `read` of a file: what it leaves ambiguous."""

import codecs
from typing import Literal

from metricgate.config.entry import Entry
from metricgate.config.keys import OneOrMore, Section, Text, key
from metricgate.core.job import ReadOptions
from metricgate.sources.column_uses import fold

_Format = Literal[
    "csv", "parquet", "ipc", "json", "jsonl", "npy", "excel", "delta", "trec_run", "trec_qrels"
]


class ReadSection(Section):
    format: _Format | None = key("The file's format, where its name does not tell.")
    separator: Text | None = key('The character between cells, such as ";" or "\\t".')
    decimal: Literal[".", ","] | None = key("The decimal mark.")
    thousands: Text | None = key("The mark between groups of digits.", max_length=1)
    encoding: Text | None = key("The text encoding, such as utf-8 or windows-1252.")
    date_format: Text | None = key('How dates are written, such as "%d/%m/%Y".')
    sheet: Text | None = key("The name of the Excel sheet.")
    columns: OneOrMore[Text] | None = key(
        "The names of the columns of a file without a header.", min_length=1
    )


def read_options(entry: Entry) -> ReadOptions:
    if not (section := entry.read(ReadSection)):
        return ReadOptions()
    if section.separator in ("\\t", "tab"):
        section.separator = "\t"
    if section.separator and len(section.separator.encode()) != 1:
        entry["separator"].report('separator must be one ASCII character, such as ";" or "\\t".')
    if section.thousands and section.thousands == section.decimal:
        entry["thousands"].report("thousands and decimal must differ.")
    try:
        codecs.lookup(section.encoding or "utf-8")
    except LookupError:
        entry["encoding"].report(
            f'unknown encoding "{section.encoding}". Try utf-8, utf-16 or windows-1252.'
        )
    names = tuple(section.columns or ())
    if len(set(map(fold, names))) < len(names):
        entry["columns"].report("columns has a name twice. Give each column its own.")
    return ReadOptions(**{**dict(section), "columns": names})
