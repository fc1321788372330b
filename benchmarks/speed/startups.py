"""A small run, whose time is nearly all start-up, with and without pandas installed."""

from dataclasses import dataclass

from contenders import Ours, python


@dataclass(frozen=True)
class OursBesidePandas(Ours):
    """Pandera and Polars import pandas, pyarrow and Hypothesis if they find them."""

    def command(self):
        _, *arguments = super().command()
        return [python("metricgate-with-pandas").with_name("metricgate"), *arguments]
