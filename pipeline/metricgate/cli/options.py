"""The options that several commands share."""

from collections.abc import Sequence
from pathlib import Path

import click

from metricgate.core.errors import ConfigError

# Whoever opens a path explains what is wrong with it.
PATH = click.Path(path_type=Path, readable=False)

configs = click.argument("configs", metavar="CONFIG...", nargs=-1, required=True, type=PATH)
config = click.argument("config", type=PATH)
store = click.option("--store", metavar="DIR", help="Use this store instead of the config's.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead.")
params = click.option(
    "--param", "params", metavar="NAME=VALUE", multiple=True, help="Set one of the config's params."
)
series = click.option(
    "--param", "params", metavar="NAME=VALUE", multiple=True, help="Only runs with these params."
)
as_of = click.option(
    "--as-of", metavar="DATE", help="The time that the run stands for (default: now)."
)
which = click.option(
    "--run", "which", metavar="RUN", help="A version or run id (default: the series' latest)."
)
inputs = click.option(
    "--input",
    "inputs",
    metavar="NAME=PATH",
    multiple=True,
    help="Find a dataset that has moved, by its hash, in this file, folder or glob.",
)
xlsx = click.option("--xlsx", metavar="FILE", type=PATH, help="Write an Excel workbook.")
everything = click.option("--all", "everything", is_flag=True, help="Leave no rows out.")


def parse_inputs(pairs: Sequence[str]) -> dict[str, list[str]]:
    places: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, place = pair.partition("=")
        if not (name and place):
            raise ConfigError(f'--input takes NAME=PATH, such as scored=archive/, not "{pair}".')
        places.setdefault(name, []).append(place)
    return places


def parse_params(pairs: Sequence[str]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise ConfigError(f'--param takes NAME=VALUE, such as country=DE, not "{pair}".')
        if parsed.setdefault(name, value) != value:
            raise ConfigError(f'--param gives "{name}" two values. Run once for each.')
    return parsed
