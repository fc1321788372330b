"""What a pass over a dataset's rows counts, for its joins and its `where`."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, TypeAlias

EXAMPLES = 3
# The marks of a joined side's rows. A row of a model that only `where` has left out is excused.
USED, EXCUSED = 1, 2

Examples: TypeAlias = list[tuple[int, str]]  # the earliest rows of some kind, each with its key


def _earliest(one: Examples, other: Examples) -> Examples:
    return sorted(one + other)[:EXAMPLES]


@dataclass
class Coverage:
    """What one join met in some rows of the joining side."""

    rows: int = 0
    matched: int = 0
    unmatched: Examples = field(default_factory=list)
    keyless: Examples = field(default_factory=list)
    nearly: Examples = field(default_factory=list)  # would match if written alike
    padded: Examples = field(default_factory=list)  # would match but for zeros

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            self.rows + other.rows,
            self.matched + other.matched,
            _earliest(self.unmatched, other.unmatched),
            _earliest(self.keyless, other.keyless),
            _earliest(self.nearly, other.nearly),
            _earliest(self.padded, other.padded),
        )


@dataclass(frozen=True)
class Usage:
    """What became of some rows of a joined side."""

    rows: int = 0
    used: int = 0
    excused: int = 0  # and not used
    unused: Examples = field(default_factory=list)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.rows + other.rows,
            self.used + other.used,
            self.excused + other.excused,
            _earliest(self.unused, other.unused),
        )


@dataclass(frozen=True)
class KeyFaults:
    """The rows of a joined side whose key is missing, or is repeated."""

    rows: int = 0
    missing: int = 0
    keyless: Examples = field(default_factory=list)
    repeated: int = 0
    twins: Examples = field(default_factory=list)  # all of one key

    def __add__(self, other: "KeyFaults") -> "KeyFaults":
        return KeyFaults(
            self.rows + other.rows,
            self.missing + other.missing,
            _earliest(self.keyless, other.keyless),
            self.repeated + other.repeated,
            min(filter(None, [self.twins, other.twins]), default=[]),
        )


@dataclass
class Tally:
    """What a pass over some rows saw. Its joins go by their numbers."""

    coverage: dict[int, Coverage] = field(default_factory=lambda: defaultdict(Coverage))
    marks: dict[int, Any] = field(default_factory=dict)  # for each row of a side that is held
    # By their flags, the joins with `fill`, at any depth, that matched a row which was kept.
    found: set[str] = field(default_factory=set)
    selection: int = 0  # the checksum of the rows that `where` kept
    rows: int = 0  # before joins and `where`
