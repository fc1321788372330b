"""Memory that has been freed, but that the process still holds."""

import ctypes
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def reuse() -> None:
    """Else each batch's arrays are fresh pages, whose faults take a fifth of a large run."""
    arenas = max((os.cpu_count() or 1) // 2, 1)
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{arenas}")  # read as Polars is imported
    _tell_glibc("mallopt", _M_MMAP_THRESHOLD, 32 << 20)
    _tell_glibc("mallopt", _M_TRIM_THRESHOLD, 64 << 20)
    _tell_glibc("mallopt", _M_ARENA_MAX, 2)  # each keeps that much, and new threads open new ones


def give_back() -> None:
    """glibc keeps NumPy's freed arrays wherever a live one lies above them."""
    _tell_glibc("malloc_trim", 0)


def _tell_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
