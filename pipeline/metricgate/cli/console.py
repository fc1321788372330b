"""All that reaches stdout and stderr: results on the first, errors and progress on the second."""

import io
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import TextIO

import click

from metricgate.core.errors import MetricgateError, StoreError
from metricgate.core.placeholders import Secrets
from metricgate.outputs import terminal
from metricgate.outputs.blocks import Block
from metricgate.outputs.progress_line import progress_line
from metricgate.outputs.text import printable
from metricgate.system.progress import Queue, Work, watched

_QUIET_SECONDS = 1.0  # shorter work shows no progress
_SHORT_JOB_SECONDS = 3.0
_secrets: list[Secrets] = []


@contextmanager
def session() -> Iterator[None]:
    with ExitStack() as stack:
        # Under PYTHONUNBUFFERED, Python overlooks a write that a full disk or a pipe cuts short.
        if isinstance(raw := getattr(sys.stdout, "buffer", None), io.RawIOBase):
            buffered = io.TextIOWrapper(io.BufferedWriter(raw), sys.stdout.encoding)
            stack.callback(lambda: buffered.detach().detach())  # or it would close stdout
            stack.enter_context(redirect_stdout(buffered))
        stack.callback(_secrets.clear)
        stack.callback(_drop_unwritable_output)
        yield


def _drop_unwritable_output() -> None:
    """Or Python would try it again as it exits, and change the exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def hide(secrets: Secrets) -> None:
    """Keep these out of all later errors."""
    _secrets.append(secrets)


def problems_of(error: MetricgateError) -> list[str]:
    for secrets in _secrets:
        secrets.in_error(error)
    return list(error.problems)


def redact(trace: str) -> str:
    for secrets in _secrets:
        trace = secrets.in_foreign(trace)
    return trace


def show(blocks: Iterable[Block], gap: bool = False) -> None:
    _print("\n" * gap + terminal.draw(blocks, _screen(sys.stdout)))


def emit(text: str) -> None:
    """JSON or CSV, in UTF-8 whatever the locale."""
    line = text.removesuffix("\n")
    _print(line.encode() if hasattr(sys.stdout, "buffer") else line)


def _print(output: str | bytes) -> None:
    try:
        click.echo(output, color=_colour())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StoreError(f"cannot write to standard output: {error.strerror}.") from None


def complain(problems: Iterable[str], before: Iterable[str] = ()) -> None:
    """Not wrapped, so that an editor can follow each `file:line`."""
    tag = click.style("error: ", fg="red", bold=True)
    for line in (*map(printable, before), *(tag + printable(each) for each in problems)):
        click.echo(line, err=True, color=_colour())


def remark(text: str) -> None:
    click.echo(printable(text), err=True)


def _colour() -> bool | None:
    """None leaves it to click, which colours only a terminal."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return True if os.environ.get("FORCE_COLOR") else None


def _screen(stream: TextIO) -> terminal.Screen:
    width = max(shutil.get_terminal_size().columns, 40)
    return terminal.Screen(width, getattr(stream, "encoding", None) or "utf-8")


@contextmanager
def progress(task: str, queue: Queue | None = None) -> Iterator[None]:
    """A line on a terminal that follows the work in the block, and is erased after it.

    In a queue of several jobs the bar is the queue's, until this job proves to be a long one.
    """
    if not (sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield
        return
    began, done = time.monotonic(), threading.Event()
    started, whole = began, None
    if queue and queue.total > 1:
        started, whole = queue.started, Work(step=queue.step(began))
        task += f" ({queue.begun:,} of {queue.total:,})"

    def tick(work: Work) -> None:
        pause = max(started + _QUIET_SECONDS - time.monotonic(), 0)
        with suppress(OSError):
            while not done.wait(pause):
                work.is_shown, pause, now = True, 0.2, time.monotonic()
                screen = _screen(sys.stderr)._replace(width=_columns(sys.stderr))
                shown = whole if whole and now - began < _SHORT_JOB_SECONDS else work
                line = progress_line(task, shown, now - started, now, screen)
                click.echo(f"\r{line}\x1b[K", err=True, nl=False)
            if work.is_shown:
                click.echo("\r\x1b[K", err=True, nl=False)

    with watched() as work:
        ticker = threading.Thread(target=tick, args=[work], daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()


def _columns(stream: TextIO) -> int:
    """Of this stream's own terminal, as stdout may go to a file."""
    with suppress(OSError):
        return os.get_terminal_size(stream.fileno()).columns or 80
    return 80
