"""What stands in a file where a config has no run to show: it is broken, or has not finished."""

from collections.abc import Sequence
from typing import NamedTuple

from metricgate.outputs.blocks import Verdict


class NoRun(NamedTuple):
    config: str
    problems: Sequence[str] = ("The run did not finish.",)

    @property
    def verdict(self) -> Verdict:
        """Its problems, after the config's path unless they start with it."""
        text = " ".join(self.problems)
        is_named = text.startswith(f"{self.config}:")
        return Verdict("error", text if is_named else f"{self.config}: {text}")

    @property
    def lines(self) -> list[str]:
        return [line for each in self.problems for line in each.split("\n")]

    def page(self) -> str:
        from metricgate.outputs.html import environment

        return environment().get_template("no_run.html").render(failure=self)
