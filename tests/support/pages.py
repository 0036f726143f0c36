"""Reads and runs the examples of the docs."""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def fenced(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.S | re.M)
    assert found
    return found


def bash(script, *first_on_path, cwd=None, **variables):
    """Stops at the first failure, as CI does. This Python's commands are on the path."""
    path = os.pathsep.join([*map(str, first_on_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | variables | {"PATH": path}
    return subprocess.run(["bash", "-e", "-c", script], env=environment, cwd=cwd, capture_output=True, text=True)
