"""Faults of the machine, which are never the data's, in whatever form a library reports them."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from metricgate.core.errors import MetricgateError, StoreError

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MENDS = {
    errno.EMFILE: "Too many open files. Raise the limit, with `ulimit -n`.",
    errno.ENFILE: "Too many open files on this machine. Run again when it is less busy.",
    errno.ENOMEM: "The run is out of memory. Try a lower --memory.",
}
# Libraries in Rust and C keep only the text. A cell that an error quotes will not have this form.
_NUMBERED = re.compile(r"\(os error (\d+)\)|\bOs \{ code: (\d+),|\[Errno (\d+)\]")
_WORDED = {
    "No usable temporary directory": errno.ENOSPC,  # tempfile
    "database or disk is full": errno.ENOSPC,  # SQLite, as it sorts
    "can't start new thread": errno.ENOMEM,
}


def fault(error: BaseException | None) -> StoreError | None:
    """What the machine ran out of, if that is behind an error."""
    while error is not None:
        number = _number(error)
        if number in _NO_SPACE:
            return StoreError(
                f"The temporary folder {tempfile.tempdir or '(TMPDIR)'} cannot be written:"
                f" {os.strerror(number)}. Free some space there, or set TMPDIR to a larger disk."
            )
        if number in _MENDS:
            return StoreError(_MENDS[number])
        error = error.__cause__
    return None


def _number(error: BaseException) -> int:
    if isinstance(error, MemoryError):
        return errno.ENOMEM
    if isinstance(error, OSError) and error.errno in (*_NO_SPACE, *_MENDS):
        return error.errno
    if found := _NUMBERED.search(text := str(error)):
        return int(found[found.lastindex or 0])
    return next((number for words, number in _WORDED.items() if words in text), 0)


@contextmanager
def faults() -> Iterator[None]:
    """Raise the machine's faults as StoreError, and leave all other errors as they are."""
    try:
        yield
    except MetricgateError:
        raise
    except BaseException as error:  # a Polars panic is not an Exception
        if found := fault(error):
            raise found from error
        raise
