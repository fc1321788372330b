"""Jobs with very many slices, rules or evaluations."""

import json
import subprocess
from dataclasses import dataclass

from case import Case, Entry
from contenders import Data, Ours

BINARY = {"task": "binary", "score": "p", "slices": ["region", "device"]}
METRICS = ["recall", "precision", "f1", "accuracy", "roc_auc", "specificity"]


@dataclass(frozen=True)
class Audited(Ours):
    """A command on two stored runs. The second takes its scores from another column."""

    @property
    def config(self):
        return super().config.with_stem(f"{super().config.stem}-{self.arguments[0]}")

    def command(self):
        command = super().command()
        run = [command[0], "run", self.config]
        if self.arguments == ("diff",):
            subprocess.run(run, capture_output=True, check=True)
        self.config.write_text(self.config.read_text().replace('"score": "p"', '"score": "other"'))
        subprocess.run(run, capture_output=True, check=True)
        return command


@dataclass(frozen=True)
class AtThresholds(Ours):
    """The evaluation again at each of 50 thresholds."""

    @property
    def config(self):
        return super().config.with_stem(f"{super().config.stem}-thresholds")

    def prepare(self):
        super().prepare()
        job = json.loads(self.config.read_text())
        one = job["evaluations"]["job"]
        job["evaluations"] = {f"at_{n}": one | {"threshold": n / 100} for n in range(20, 70)}
        self.config.write_text(json.dumps(job))


def rule(number, limit):
    places = [{}, {"for_each": "region"}, {"slice": {"region": f"region{number % 20}"}}]
    expect = f"{METRICS[number % len(METRICS)]} >= {limit}"
    return {"expect": expect, "confidence": 0.95, "severity": "warn", **places[number // 6 % 3]}


def with_rules(limit, count=300):
    return BINARY | {"rules": [rule(n, limit.format((n + 100) / 1000)) for n in range(count)]}


shops = Data("binary", 2_000_000, {"extras": True, "shops": 200_000})
by_shop = BINARY | {"slices": ["shop"]}
small = Data("binary", 100_000)

CASES = {
    "audit": Case(
        "2M rows, 200,000 slices",
        {
            "`run`": Entry(Ours(shops, by_shop)),
            "`verify`": Entry(Audited(shops, by_shop, ("verify",)), "≤ 1.3, 1 GB"),
            "`diff`": Entry(Audited(shops, by_shop, ("diff",)), "≤ 1.3, 1 GB"),
        },
    ),
    "many-rules": Case(
        "100,000 rows, 26 slices",
        {
            "one rule with `confidence`": Entry(Ours(small, with_rules("{}", 1))),
            "300 such rules": Entry(Ours(small, with_rules("{}")), "2 s of CPU"),
            "300, each a formula of its own": Entry(Ours(small, with_rules("{} * overall.npv"))),
            "50 evaluations": Entry(
                AtThresholds(small, BINARY | {"rules": ["recall >= 0.01"]}), "2 s of CPU"
            ),
        },
    ),
}
