"""What a pass over a dataset's rows counts, for its joins and its `where`."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Tally:
    """What a pass over some rows saw."""

    coverage: dict[tuple[str, int], Any] = field(default_factory=dict)  # by dataset and join
    inner: dict[tuple[str, int], Any] = field(default_factory=dict)  # of joined datasets, whole
    used: dict[tuple[str, int], Any] = field(default_factory=dict)  # a flag for each joined row
    found: set[tuple[str, int]] = field(
        default_factory=set
    )  # joins with `fill` that met a kept row
    selection: int = 0  # the checksum of the rows that `where` kept
    inner_selections: dict[str, int] = field(default_factory=dict)  # by joined dataset
