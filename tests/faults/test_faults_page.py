"""docs/faults.md and the example that it points to."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tapecheck.faults.spec import NAMES
from tests.support.proxy import cli, serving

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/faults.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.S | re.M)


@pytest.mark.parametrize("command", blocks("sh"), ids=str.strip)
def test_each_command_passes(project, command):
    for folder in ("examples", "cassettes"):
        shutil.copytree(ROOT / folder, folder)
    flags, _, tests = command.removeprefix("tapecheck").partition("-- pytest")
    result = cli(*shlex.split(flags), "--", sys.executable, "-m", "pytest", *shlex.split(tests), cwd="examples")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout


def test_the_listing_has_the_members_shown(project):
    with serving("replay") as proxy:
        proxy.send()
        [row] = proxy.get("/__tapecheck/requests").json()
    assert list(row) == list(json.loads(blocks("json")[0])[0])


def test_every_fault_and_rule_has_its_row():
    rules = re.findall(r'Finding\(\s*"([a-z-]+)"', (ROOT / "proxy/tapecheck/faults/reactions.py").read_text())
    assert rules
    assert [name for name in (*NAMES, *rules) if f"\n| `{name}` |" not in PAGE] == []
