"""What makes a process of our own start sooner. A library must leave all this to its host."""

import atexit
import dataclasses
import gc
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from metricgate.system import heap

_VALIDATOR = "metricgate.validation.schema"
_OPTIONAL = ("pandas", "pyarrow", "hypothesis")


def tune_process() -> None:
    # Looking for garbage among freshly imported modules, and again at exit, finds none.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # No matrices are multiplied, and OpenBLAS's idle threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # To find its plugins, pydantic reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # A thread that hashes or reads needs the interpreter for a moment after each block, and would
    # wait 5 ms for it every time while another thread imports.
    sys.setswitchinterval(0.0005)
    heap.reuse()
    sys.meta_path.insert(0, _WithoutOptionalLibraries)
    if sys.version_info < (3, 13):  # later ones compile all of a class's methods at once
        dataclasses._create_fn = partial(_at_first_call, dataclasses._create_fn)  # type: ignore[attr-defined]


class _WithoutOptionalLibraries:
    """Pandera, and Polars' threads in a Delta scan, import these wherever they are installed.

    That takes half as long as a small run, and neither needs them for our work. Any other code,
    such as an installed metric or a database driver, finds them as usual.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name not in _OPTIONAL:
            return
        callers, frame = set(), sys._getframe().f_back
        while frame:
            if not frame.f_code.co_filename.startswith("<frozen importlib"):
                callers.add(frame.f_globals.get("__name__"))
            frame = frame.f_back
        if _VALIDATOR in callers or not callers:  # a native thread has no callers in Python
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _at_first_call(
    compile_method: Callable[..., Callable[..., Any]], name: str, *source: Any, **scope: Any
) -> Callable[..., Any]:
    """A run imports hundreds of dataclasses, and compares, hashes or prints few of them.

    Compiling those methods for all would take a sixth of a small run.
    """
    if name == "__init__":  # whose signature is read
        return compile_method(name, *source, **scope)
    compiled = cache(partial(compile_method, name, *source, **scope))

    def method(*arguments: Any, **named: Any) -> Any:
        return compiled()(*arguments, **named)

    method.__name__ = name
    return method
