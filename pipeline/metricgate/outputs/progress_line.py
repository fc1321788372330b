"""Work under way, as one line of a terminal."""

import math

from metricgate.core.wording import counted
from metricgate.outputs.terminal import Screen
from metricgate.system.progress import Work

_WIDEST_BAR, _ROOM_FOR_TEXT = 20, 70


def progress_line(task: str, work: Work, elapsed: float, now: float, screen: Screen) -> str:
    """The bar and the time left are those of the step that the line names."""
    import wcwidth

    step, figures = work.step, ""
    if step.share is not None:
        width = min(max(screen.width - _ROOM_FOR_TEXT, 5), _WIDEST_BAR)
        full, empty = "█░" if screen.show("█░") == "█░" else "#-"
        bar = (full * int(step.share * width)).ljust(width, empty)
        figures = f"  {bar} {int(step.share * 100):3}%"
        if left := step.seconds_left(now):
            figures += f"  {_duration(left)} left"
    elif step.rows:
        figures = f", {counted(step.rows, 'row')}"
    subject = ", ".join(filter(None, [task, *work.parts]))
    text = screen.show(f"{subject}: {step.text}" if step.text else subject)
    clock = "{}:{:02}  ".format(*divmod(int(elapsed), 60))
    # A line that wraps could not be erased. Its end says the most.
    room = screen.width - 1 - len(clock) - len(figures)
    if wcwidth.wcswidth(text) > room:
        text = text[-max(room, 1) :]
        while text and wcwidth.wcswidth(text) > room - 3:
            text = text[1:]
        text = f"...{text}"
    line = f"{clock}{text}{figures}"
    return line if room >= 3 else line[: screen.width - 1]


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
