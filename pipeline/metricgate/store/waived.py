"""The earlier runs whose fall was waived, and which so must not become the level."""

import polars as pl


def waived_falls(past: pl.DataFrame, evaluation: str, severity: str) -> list[str]:
    """To compare with one would end the violation, and leave nothing to fail later."""
    needed = past.select("run_id", "waivers").explode("waivers").unnest("waivers")
    counts = pl.col("severity").is_in(["fail", severity])
    return needed.filter("on_earlier_runs", counts, evaluation=evaluation)["run_id"].to_list()
