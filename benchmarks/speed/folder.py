"""The example of forty configs on one standard: in one command, or in one for each."""

import json
import shlex
from dataclasses import dataclass
from shutil import rmtree

from contenders import CHECKOUT, WORK, python

FOLDER = CHECKOUT / "configs/branches"


@dataclass(frozen=True)
class OursOnAFolder:
    at_once: bool

    def command(self):
        store = WORK / f"folder-{self.at_once}.store"
        rmtree(store, ignore_errors=True)
        run = [python("metricgate").with_name("metricgate"), "run", "--json", "--store", store]
        targets = [FOLDER] if self.at_once else sorted(FOLDER.glob("branch_*.yaml"))
        return ["sh", "-c", " && ".join(shlex.join(map(str, [*run, each])) for each in targets)]

    def values(self, printed):
        return {
            f"{run['name']}, {row['slice']}: {row['metric']}": row["value"]
            for run in map(json.loads, printed.splitlines())
            for row in run["metrics"]
            if row["value"] is not None
        }
