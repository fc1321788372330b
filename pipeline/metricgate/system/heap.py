"""Memory that has been freed, but that the process still holds."""

import ctypes
import sys


def give_back() -> None:
    """glibc keeps NumPy's freed arrays wherever a live one lies above them. Others need no word."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
