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

from cases import CASES

TOLERANCE = 1e-6  # some peers add up Float32 scores in that precision


def measure(command):
    """Wall seconds, peak resident megabytes, and what the process printed."""
    # Caps on BLAS would slow the peers; telemetry is off.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS")}
    environment |= {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}
    with TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"Failed: {' '.join(map(str, command))}")
        output.seek(0)
        return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output.read()


def check_agreement(label, ours, theirs):
    for key, value in theirs.items():
        if abs(ours[key] - value) > TOLERANCE * max(1, abs(value)):
            sys.exit(f"{label} disagrees on {key}: {value} against {ours[key]}")


def run_case(name, case, repeats):
    commands = {label: entry.contender.command() for label, entry in case.entries.items()}
    first = next(iter(commands))
    measure(commands[first])  # fills the file cache and creates the store
    results = {label: [] for label in commands}
    for _ in range(min(repeats, case.most_repeats)):
        for label, command in commands.items():
            results[label].append(measure(command))
    seconds = {label: statistics.median(r[0] for r in each) for label, each in results.items()}
    ours = None
    for label, entry in case.entries.items():
        compared = ""
        if entry.must_agree:
            ours = ours or case.entries[first].contender.values(results[first][-1][2])
            theirs = entry.contender.values(results[label][-1][2])
            check_agreement(label, ours, theirs)
            compared = f"{len(theirs):,}"
        peak = max(result[1] for result in results[label])
        title = f"`{name}`: {case.title}" if label == first else ""
        ratio = f"{seconds[label] / seconds[first]:.2f}" * (label != first)
        cells = title, label, f"{seconds[label]:.2f}", f"{peak:,.0f}", ratio, entry.goal, compared
        print("|", " | ".join(cells), "|", flush=True)
    if case.remark:
        print(f"| | {case.remark({label: each[-1][2] for label, each in results.items()})} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=3, help="times are the median of so many")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no case is called {' or '.join(unknown)}")
    print("| Case | Process | Seconds | Peak MB | Time ÷ first | Goal | Values that agree |")
    print("| --- | --- | ---: | ---: | ---: | --- | ---: |")
    for name in options.cases or CASES:
        run_case(name, CASES[name], options.repeats)


if __name__ == "__main__":
    main()
