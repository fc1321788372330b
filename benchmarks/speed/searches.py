"""The process of the explain cases."""

import subprocess
from dataclasses import dataclass

from contenders import Ours


@dataclass(frozen=True)
class Explained(Ours):
    """Why the second of two stored runs is worse. It takes its scores from another column."""

    def command(self):
        program, _, config = Ours.command(self)
        subprocess.run([program, "run", config, "--as-of", "2025-03-01"], capture_output=True)
        config.write_text(config.read_text().replace('"score": "p"', '"score": "worse"'))
        subprocess.run([program, "run", config, "--as-of", "2025-03-02"], capture_output=True)
        return [program, "explain", config, "--metric", "recall"]
