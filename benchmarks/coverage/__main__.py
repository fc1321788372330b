"""Measure on synthetic data how often intervals hold the truth, and how often alarms are false.

    python -m benchmarks.coverage [PART ...] [--scale 0.2] [--seed 1]

It prints Markdown tables, and exits with 1 if a figure misses its goal.
"""

import argparse
import sys
from dataclasses import replace

import polars as pl
from benchmarks.coverage import alarms
from benchmarks.coverage.formulas import formula_coverage
from benchmarks.coverage.populations import REGULAR, binary, clustering, multiclass, regression
from benchmarks.coverage.trials import Study, coverage

DESIGNS = ("plain", "weight", "unit")
COVERED, RATE = pl.col("covered"), pl.col("rate")

# A population, its metrics and the rows of a trial.
HARD_CASES = {
    "10 positives": (binary(prevalence=0.05), "roc_auc average_precision recall f1 mcc", 200),
    "30 positives": (binary(prevalence=0.05), "roc_auc average_precision recall f1 mcc", 600),
    "10 positives, few missed": (binary(0.05, 3.5), "recall balanced_accuracy f1 cost", 200),
    "AUC 0.98": (binary(separation=2.9), "roc_auc average_precision log_loss", 200),
    "calibrated scores": (binary(shift=0), "ece", 2_000),
    "balanced classes": (binary(prevalence=0.5), "null_accuracy", 200),
    "far operating points": (binary(), "recall(fpr=0.01) precision(recall=0.1)", 200),
    "40 rows": (multiclass(), "accuracy f1 roc_auc log_loss", 40),
    "errors from t(3)": (regression(heavy_tails=True), "mae median_ae rmse r2", 200),
    "errors from t(3), more rows": (regression(heavy_tails=True), "rmse r2", 2_000),
    "10 x 10 clusters": (clustering(10), "nmi ami purity adjusted_rand", 200),
    "50 x 50 clusters": (clustering(50), "nmi ami purity adjusted_rand", 200),
}


def every_metric(scaled, seed):
    """Every metric that gets an interval, on regular data."""
    trials = {200: scaled(6_000), 20_000: scaled(1_500)}
    studies = [Study(each, design) for each in REGULAR.values() for design in DESIGNS]
    tables = [coverage(study, study.every_metric(), trials, seed) for study in studies]
    with_noise = replace(REGULAR["clustering"], keys={"noise": 2})
    tables += [coverage(Study(with_noise, each), ["noise_share"], trials, seed) for each in DESIGNS]
    table = pl.concat(tables)
    goal = pl.when(size=200).then(COVERED >= 0.92).otherwise(COVERED.is_between(0.93, 0.97))
    return _ranges(table), table.filter(~goal.fill_null(False))


def differences(scaled, seed):
    """Every metric's difference from a related baseline. Those of the truth alone are always 0."""
    studies = [Study(each, design, True) for each in REGULAR.values() for design in DESIGNS]
    trials = {200: scaled(2_000), 2_000: scaled(1_000)}
    table = pl.concat(coverage(study, study.every_metric(), trials, seed) for study in studies)
    table = table.filter(
        ~pl.col("metric").is_in(["null_error_rate", "null_accuracy", "prevalence", "sst"])
    )
    return _ranges(table), table.filter(COVERED.fill_null(0) < 0.92)


def hard_cases(scaled, seed):
    """Where theory promises little. These have no goal."""
    tables = [
        coverage(Study(population), metrics.split(), {rows: scaled(2_000)}, seed).select(
            pl.lit(name).alias("case"), "size", "metric", "given", "covered"
        )
        for name, (population, metrics, rows) in HARD_CASES.items()
    ]
    return pl.concat(tables), None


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
    parts = (every_metric, differences, hard_cases, formulas, rules, segments)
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
