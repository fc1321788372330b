"""The `slices` of an evaluation, and those that its rules name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from metricgate.config.entry import Entry, unknown
from metricgate.config.sections import SliceSection
from metricgate.core.job import SliceKey, Slicing


@dataclass
class Slicings:
    """A column is split in one way per evaluation, so that `age=...` means one thing."""

    keys: dict[str, SliceKey] = field(default_factory=dict)
    crosses: dict[frozenset[str], tuple[str, ...]] = field(default_factory=dict)

    def need(self, columns: Iterable[str]) -> None:
        if cross := tuple(dict.fromkeys(columns)):
            self.crosses.setdefault(frozenset(cross), cross)

    def all(self) -> tuple[Slicing, ...]:
        return tuple(
            tuple(self.keys.get(column, SliceKey(column)) for column in cross)
            for cross in self.crosses.values()
        )


def read_slices(entries: list[Entry]) -> Slicings:
    slicings = Slicings()
    for entry in entries:
        parts = entry.one_or_more()
        keys = [key for part in parts if (key := _slice_key(part))]
        columns = [key.column for key in keys]
        if not parts or len(set(columns)) < len(columns):
            entry.report("a cross lists one or more columns, each once.")
        for key in keys:
            # In a cross, a bare name is split as the column is elsewhere.
            defines = len(parts) == 1 or key != SliceKey(key.column)
            if defines and slicings.keys.setdefault(key.column, key) != key:
                entry.report(
                    f'"{key.column}" is split in two ways. For a second way, copy the column under '
                    f"the dataset's columns, as {key.column}_2: {key.column}."
                )
        slicings.need(columns)
    return slicings


def _slice_key(entry: Entry) -> SliceKey | None:
    if isinstance(entry.value, dict) and isinstance(entry.value.get("quantiles"), list):
        entry["quantiles"].report(
            "quantiles is how many slices of equal size there are, as in quantiles: 10 for "
            "deciles. To cut at values of your own, list them under bins."
        )
        return None
    if not (section := entry.read(SliceSection, "column")) or entry.is_faulty:
        return None
    ways = [way for way in ("bins", "quantiles", "every") if getattr(section, way)]
    if len(ways) > 1:
        entry.report(f"a slice has {ways[0]} or {ways[1]}, but not both.")
    if section.bins and not isinstance(entry["bins"].value, list):
        cut = entry["bins"].value
        entry["bins"].report(
            f"bins lists the edges between bins, not how many there are. For one cut at {cut}, "
            f"write bins: [{cut}]. For slices of equal size, use quantiles."
        )
    if any(low >= high for low, high in pairwise(section.bins)):
        entry["bins"].report("bins must rise, as in [30, 50].")
    if section.every and not re.fullmatch(r"[1-9][0-9]{0,2}(h|d|w|mo|q|y)", section.every):
        entry["every"].report(
            f'every must be a count and one of h, d, w, mo, q, y, as in 1w, not "{section.every}".'
        )
    if "timezone" in section.model_fields_set:
        if not section.every:
            entry["timezone"].report("timezone is for time windows: add every, such as 1d.")
        try:
            ZoneInfo(section.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            entry["timezone"].report(unknown("timezone", section.timezone, available_timezones()))
    return SliceKey(
        section.column, tuple(section.bins), section.every, section.timezone, section.quantiles
    )
