"""Finds the task whose files these are, and puts its questions to the user until it has a draft."""

from collections.abc import Callable, Mapping, Sequence

from metricgate.core.errors import ConfigError
from metricgate.core.task import known_tasks
from metricgate.core.wording import in_prose, quote
from metricgate.starter.guesses import Choice, Draft, File, Guesses, Option, Question, Sample

# The answers to a question. Where nobody can be asked, it raises the question.
Ask = Callable[[Question], Sequence[str]]


def _tasks() -> dict[str, Guesses]:
    tasks = [(name, task.guesses()) for name, task in known_tasks().items() if task.guesses]
    return dict(sorted(tasks, key=lambda each: each[1].turn))


def task_options() -> dict[str, Option]:
    guesses = [task.guesses() for task in known_tasks().values() if task.guesses]
    options: dict[str, Option] = {}
    for option in (option for each in guesses for option in each.options):
        options.setdefault(option.name, option)
    return options


def interview(
    files: Sequence[File], given: Mapping[str, Sequence[str]], ask: Ask
) -> tuple[Choice, Draft]:
    """The task, and what it makes of the files."""
    while True:
        try:
            return _attempt(Sample(files, given))
        except Question as question:
            earlier = given.get(question.option, ())
            answers = ask(question)
            if set(answers) <= set(earlier):
                raise
            given = {**given, question.option: [*earlier, *answers]}


def _attempt(sample: Sample) -> tuple[Choice, Draft]:
    tasks = _tasks()
    told = {option for option, values in sample.given.items() if values} - {"task"}
    foreign = {name: told - {each.name for each in task.options} for name, task in tasks.items()}
    if name := sample.told("task"):
        if name not in tasks:
            raise ConfigError(f"--task takes {in_prose(sorted(tasks), 'or')}, not {quote(name)}.")
        if foreign[name]:
            raise ConfigError(f"a {name} task takes no {_dashed(foreign[name])}.")
        return Choice(name), tasks[name].draft(sample)
    if not (fitting := [name for name in tasks if not foreign[name]]):
        raise ConfigError(f"no task takes {_dashed(told, 'and')} together.")
    for name in fitting:
        if why := tasks[name].claim(sample):
            return Choice(name, why), tasks[name].draft(sample)
    if len(fitting) == 1:
        return Choice(fitting[0], "no other takes these options"), tasks[fitting[0]].draft(sample)
    raise Question("task", "The values do not show the task. Which is it?", sorted(fitting))


def _dashed(options: set[str], last: str = "or") -> str:
    return in_prose((f"--{option}" for option in sorted(options)), last)
