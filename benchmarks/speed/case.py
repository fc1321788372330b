"""Processes that are timed in turn. Their ratios are to the first."""

from collections.abc import Callable
from dataclasses import dataclass

from contenders import Ours, Peer


@dataclass(frozen=True)
class Entry:
    contender: Ours | Peer
    goal: str = ""
    must_agree: bool = False


@dataclass(frozen=True)
class Case:
    title: str
    entries: dict[str, Entry]
    remark: Callable[[dict[str, str]], str] | None = None
