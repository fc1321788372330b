"""Measure on synthetic data how often intervals hold the truth, and how often alarms are false.

    python -m benchmarks.coverage [PART ...] [--scale 0.2] [--seed 1]

It prints Markdown tables, and exits with 1 if a figure misses its goal.
"""

import argparse
import sys
from dataclasses import replace

import polars as pl
from benchmarks.coverage import (
    alarms,
    causes,
    drift,
    hard_errors,
    hard_forecasts,
    hard_labels,
    hard_rankings,
    hard_scores,
)
from benchmarks.coverage.formulas import formula_coverage
from benchmarks.coverage.populations import REGULAR
from benchmarks.coverage.promise import error_rates
from benchmarks.coverage.trials import Study, coverage

DESIGNS = ("plain", "weight", "unit")
COVERED, RATE = pl.col("covered"), pl.col("rate")

FAMILIES = (
    hard_labels.FAMILIES
    | hard_errors.FAMILIES
    | hard_forecasts.FAMILIES
    | hard_rankings.FAMILIES
    | hard_scores.FAMILIES
)


def promise(scaled, seed):
    """Rules whose true value is at the limit, on populations that are hard to judge."""
    table = pl.concat(
        error_rates(case, scaled(4_000), seed).with_columns(family=pl.lit(family))
        for family, cases in FAMILIES.items()
        for case in cases
    )
    kept, spikes = table.filter("promised"), table.filter(~pl.col("promised"))
    worst = (
        pl.concat([kept, spikes.with_columns(family=pl.lit("Spikes that the sample lacks"))])
        .group_by("family", maintain_order=True)
        .agg(pl.len().alias("rules"), pl.col("passes", "violations").max())
    )
    return worst, kept.filter((pl.col("passes") > 0.04) | (pl.col("violations") > 0.065))


def power(scaled, seed):
    """How often a true AUC of 0.95 with 100 positives is proved to be 0.9 or more."""
    cases = (hard_labels.binormal(100, negatives, 0.95) for negatives in (100, 400, 900, 4_900))
    table = pl.concat(
        error_rates(replace(case, rules=("roc_auc >= 0.9",)), scaled(4_000), seed) for case in cases
    )
    # The goal is for rare positives: with few negatives, those add uncertainty of their own.
    return table.select("case", "passes"), table[2:].filter(pl.col("passes") < 0.9)


def every_metric(scaled, seed):
    """Every metric that gets an interval, on regular data."""
    trials = {200: scaled(6_000), 20_000: scaled(1_500)}
    studies = [Study(each, design) for each in REGULAR.values() for design in DESIGNS]
    tables = [coverage(study, study.every_metric(), trials, seed) for study in studies]
    with_noise = replace(REGULAR["clustering"], keys={"noise": 2})
    tables += [coverage(Study(with_noise, each), ["noise_share"], trials, seed) for each in DESIGNS]
    table = pl.concat(tables)
    goal = pl.when(size=200).then(COVERED >= 0.92).otherwise(COVERED.is_between(0.93, 0.98))
    return _ranges(table), table.filter(~goal.fill_null(False))


def widths(scaled, seed):
    """On 20,000 regular rows: the width, over that of two standard errors to each side."""
    ratio = (pl.col("high") - pl.col("low")) / (4 * pl.col("standard_error"))
    table = pl.concat(
        run.metrics.filter(pl.col("slice") != "overall")
        .group_by("metric", maintain_order=True)
        .agg(ratio=ratio.median())
        .with_columns(task=pl.lit(study.population.task), design=pl.lit(study.design))
        for study in (Study(each, design) for each in REGULAR.values() for design in DESIGNS)
        for run in study.samples(20, 20_000, seed, metrics=study.every_metric(), confidence=0.95)
    )
    ranges = table.group_by("task", "design", maintain_order=True).agg(
        median=pl.median("ratio"), widest=pl.max("ratio")
    )
    return ranges, table.filter(pl.col("ratio") > 1.1)


def differences(scaled, seed):
    """Every metric's difference from a related baseline. Those of the truth alone are always 0."""
    studies = [Study(each, design, True) for each in REGULAR.values() for design in DESIGNS]
    trials = {200: scaled(2_000), 2_000: scaled(1_000)}
    table = pl.concat(coverage(study, study.every_metric(), trials, seed) for study in studies)
    table = table.filter(
        ~pl.col("metric").is_in(["null_error_rate", "null_accuracy", "prevalence", "sst"])
    )
    return _ranges(table), table.filter(COVERED.fill_null(0) < 0.92)


def formulas(scaled, seed):
    """Formulas over two values, beside the plain jackknife of the formula."""
    table = pl.concat(formula_coverage(scaled(1_500), rows, seed) for rows in (200, 2_000))
    return table, table.filter(COVERED < 0.92)


def rules(scaled, seed):
    """Runs with a violation, on 20 identical slices."""
    table = pl.concat(
        alarms.false_violations(scaled(400), rows, error_rate, seed)
        for rows, error_rate in ((500, 0.1), (100, 0.01))
    )
    return table, table.filter(RATE > 0.05)


def segments(scaled, seed):
    """Runs in which the search reports a segment."""
    found = [
        {"planted": f"none, {rows:,} rows", "rate": alarms.false_segments(scaled(runs), rows, seed)}
        for rows, runs in ((2_000, 200), (100_000, 100))
    ]
    for name, weak in alarms.PLANTED.items():
        found.append({"planted": name, **alarms.planted_segments(scaled(50), weak, seed=seed)})
    is_uniform = pl.col("planted").str.starts_with("none")
    misses = pl.DataFrame(found).filter(
        pl.when(is_uniform).then(RATE > 0.05).otherwise(RATE < 0.95)
    )
    for rate in (0.02, 0.01):  # these have no goal
        power = alarms.planted_segments(scaled(50), alarms.PLANTED["two values"], rate, seed=seed)
        found.append({"planted": f"two values, error rate {rate}", **power})
    return pl.DataFrame(found), misses


def explanations(scaled, seed):
    """What `explain` says of two nights of 100,000 rows, with 10 columns to search."""
    table = causes.rates(scaled(100), seed=seed)
    return table, pl.concat([table[:3].filter(RATE < 0.9), table[3:].filter(RATE > 0.05)])


def drift_alarms(scaled, seed):
    """With no drift: runs of 50 columns that violate a usual limit, by values and by intervals."""
    table = pl.concat(drift.false_alarms(scaled(400), sizes, seed) for sizes in drift.SIZES)
    return table, table.filter(RATE > 0.05)


def drift_limits(scaled, seed):
    """Rules on drift whose true value is at the limit: the worst of ten kinds of column."""
    table = pl.concat(
        drift.at_the_limit(scaled(2_000), sizes, moved, seed, is_weighted)
        for sizes in drift.SIZES
        for moved, is_weighted in ((1, False), (3, False), (1, True))
    )
    worst = table.group_by("name", maintain_order=True).agg(pl.max("passes", "violations"))
    return worst, table.filter((pl.col("passes") > 0.04) | (pl.col("violations") > 0.065))


def _ranges(table):
    return table.group_by("task", "design", "size", maintain_order=True).agg(
        metrics=pl.len(),
        lowest=COVERED.min(),
        median=COVERED.median(),
        highest=COVERED.max(),
        worst=pl.col("metric").sort_by(COVERED).first(),
        given=pl.col("given").min(),
    )


def main():
    parts = (promise, power, every_metric, widths, differences, formulas, rules, segments)
    parts += (explanations, drift_alarms, drift_limits)
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(named)}; default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(named):
        parser.error(f"no such part: {', '.join(unknown)}")
    pl.Config(tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200)
    pl.Config(tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True)
    pl.Config(float_precision=3, fmt_str_lengths=60)
    missed = False
    for name in asked.parts or named:
        table, misses = named[name](lambda trials: max(round(trials * asked.scale), 10), asked.seed)
        print(f"\n## {name}\n\n{named[name].__doc__}\n\n{table}", flush=True)
        if misses is not None and misses.height:
            print(f"\nShort of the goal:\n\n{misses}", flush=True)
            missed = True
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
