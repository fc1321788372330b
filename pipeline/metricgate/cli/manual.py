"""The commands that need no config: `metrics` and `schema`."""

import json

import click

from metricgate.cli import console, options
from metricgate.core.errors import ConfigError, did_you_mean


@click.command(short_help="List the metrics, or explain one.")
@click.argument("name", required=False)
@options.as_json
@click.option("--markdown", is_flag=True, help="Print the whole reference as Markdown.")
def metrics(name: str | None, as_json: bool, markdown: bool) -> None:
    """List the metrics, or explain NAME: its formula, range and direction, and its pitfalls."""
    from metricgate.metrics import registry
    from metricgate.outputs.catalogue import describe, list_page, metric_page, reference
    from metricgate.outputs.export import to_json

    known = registry()
    bare = name and name.partition("(")[0].strip()
    if bare is not None and bare not in known:
        hint = did_you_mean(bare, known) or " `metricgate metrics` lists them."
        raise ConfigError(f'unknown metric "{bare}".{hint}')
    chosen = [each for each in known.values() if bare in (None, each.key, each.name)]
    if as_json:
        described = list(map(describe, chosen))
        console.emit(to_json(described[0] if bare else described))
    elif markdown:
        console.emit(reference(chosen))
    else:
        pages = (block for each in chosen for block in metric_page(each))
        console.show(pages if bare else list_page(chosen))


@click.command(short_help="Print the config's JSON Schema, for editors.")
def schema() -> None:
    """Print the config's JSON Schema, which gives editors completion and hover help."""
    from metricgate.config import json_schema

    console.emit(json.dumps(json_schema(), indent=2))
