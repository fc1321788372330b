"""What a pass over a dataset's rows counts, for its joins and its `where`."""

from dataclasses import dataclass, field
from typing import Any

# The flags of `Tally.used`. A row of a model that only `where` has left out is excused.
USED, EXCUSED = 1, 2

Asked = dict[tuple[str, int], list[Any]]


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
    rows: int = 0  # before joins and `where`
    inner_rows: dict[str, int] = field(default_factory=dict)  # likewise, by joined dataset
    # Where this is set, the pass notes the joined row that each of its rows asks for, by join.
    asked: Asked | None = None

    def add_coverage(self, join: tuple[str, int], seen: Any) -> None:
        self.coverage[join] = self.coverage[join] + seen if join in self.coverage else seen
