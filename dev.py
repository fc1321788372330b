"""Runs a task, after setting up .venv with what it needs.

python3 dev.py examples [OPTIONS]   run every config in configs/
python3 dev.py test [OPTIONS]       run the tests
python3 dev.py lint                 check style and types
"""

import compileall
import hashlib
import os
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# What each task installs, and the modules that it then runs.
TASKS = {
    "examples": (".", ["metricgate run configs"]),
    "test": (".[test]", ["pytest --numprocesses=2"]),
    "lint": (".[test,lint]", ["ruff check", "ruff format --check", "mypy"]),
}


def install(task, requirement):
    """Does nothing until pyproject.toml changes or the checkout moves."""
    stamp = VENV / f"ready-for-{task}"
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV}. This takes a minute or two, once.", file=sys.stderr)
    # Debian's Python has pip but cannot put it into a new environment, so the outer pip does.
    has_pip = find_spec("pip") is not None
    if not PYTHON.exists():
        venv.create(VENV, symlinks=os.name != "nt", with_pip=not has_pip)
    pip = [sys.executable, "-m", "pip", "--python", PYTHON] if has_pip else [PYTHON, "-m", "pip"]
    options = ["--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "install", *options, "pip", "--editable", requirement], cwd=ROOT):
        sys.exit("The installation failed: see pip's message above.")
    compileall.compile_dir(ROOT / "pipeline", quiet=1)  # pip compiles all but an editable package
    stamp.write_text(wanted)


def main(task=None, *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("metricgate needs Python 3.11 or newer.")
    if task not in TASKS:
        sys.exit(__doc__)
    requirement, commands = TASKS[task]
    install(task, requirement)
    # As if the environment were activated, for tests that call `metricgate` by name.
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", os.defpath)])
    environment = {**os.environ, "PATH": path}
    calls = ([PYTHON, "-m", *command.split(), *arguments] for command in commands)
    return max((subprocess.call(call, cwd=ROOT, env=environment) for call in calls), key=abs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
