"""The case of a joined side that does not fit in `--memory`."""

from case import Case, Entry
from contenders import Data, Ours

ROWS = 10_000_000


def side(*columns):
    return Data("binary", ROWS, {"extras": True, "columns": ["id", *columns], "text_ids": True})


def within(memory):
    evaluation = {"task": "binary", "score": "p", "slices": ["region"]}
    return Ours(side("p", "region"), evaluation, ("run", "--memory", memory), joined=side("y"))


CASES = {
    "large-join": Case(
        "10M rows joined to 10M outcomes by a text key, in another order",
        {
            "held, `--memory 2GB`": Entry(within("2GB")),
            "partitioned, `--memory 100MB`": Entry(within("100MB"), "≤ 2, 0.8 GB", must_agree=True),
        },
    )
}
