"""Times metricgate and its peers in turn as whole processes, and checks that their numbers agree.

    python benchmarks/speed [CASE ...] [--repeats N]

It needs Linux or macOS and an installed metricgate. Environments and synthetic data are made once,
in benchmarks/work. Run nothing else meanwhile.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from tempfile import TemporaryFile
from typing import NamedTuple

from cases import CASES

TOLERANCE = 1e-6  # some peers add up Float32 scores in that precision
ENOUGH_SECONDS = 6


class Fault(Exception):
    """A process failed, or gave other numbers. The other cases still run."""


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # at the peak, of the largest process
    printed: str


def measure(command):
    # Caps on BLAS would slow the peers; telemetry is off.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS")}
    environment |= {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}
    with TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise Fault(f"Failed: {' '.join(map(str, command))}")
        output.seek(0)
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Measured(seconds, usage.ru_utime + usage.ru_stime, peak, output.read())


def check_agreement(label, ours, theirs):
    for key, value in theirs.items():
        if abs(ours[key] - value) > TOLERANCE * max(1, abs(value)):
            raise Fault(f"{label} disagrees on {key}: {value} against {ours[key]}")


def measure_in_turn(commands, repeats):
    """Each command so many times, or until it has taken ENOUGH_SECONDS in all."""
    results = {label: [] for label in commands}
    first = next(iter(commands))
    # This fills the file cache and creates the store, which is nothing to a long run.
    if (warming := measure(commands[first])).seconds > ENOUGH_SECONDS:
        results[first].append(warming)
    for _ in range(repeats):
        for label, command in commands.items():
            if sum(each.seconds for each in results[label]) < ENOUGH_SECONDS:
                results[label].append(measure(command))
    return results


def run_case(name, case, repeats):
    commands = {label: entry.contender.command() for label, entry in case.entries.items()}
    first, results = next(iter(commands)), measure_in_turn(commands, repeats)
    printed = {label: each[-1].printed for label, each in results.items()}
    seconds = {label: statistics.median(r.seconds for r in each) for label, each in results.items()}
    ours = None
    for label, entry in case.entries.items():
        compared = ""
        if entry.must_agree:
            ours = ours or case.entries[first].contender.values(printed[first])
            theirs = entry.contender.values(printed[label])
            check_agreement(label, ours, theirs)
            compared = f"{len(theirs):,}"
        cpu = statistics.median(each.cpu_seconds for each in results[label])
        peak = max(each.megabytes for each in results[label])
        title = f"`{name}`: {case.title}" if label == first else ""
        ratio = f"{seconds[label] / seconds[first]:.2f}" * (label != first)
        figures = f"{seconds[label]:.2f}", f"{cpu:.1f}", f"{peak:,.0f}", ratio
        print("|", " | ".join((title, label, *figures, entry.goal, compared)), "|", flush=True)
    if case.remark:
        print(f"| | {case.remark(printed)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=5, help="the most runs of one process")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no case is called {' or '.join(unknown)}")
    print("| Case | Process | Seconds | CPU | Peak MB | Time ÷ first | Goal | Values that agree |")
    print("| --- | --- | ---: | ---: | ---: | ---: | --- | ---: |")
    faults = []
    for name in options.cases or CASES:
        try:
            run_case(name, CASES[name], options.repeats)
        except Fault as fault:
            faults.append(f"{name}: {fault}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
