import json
import re
import shutil
from pathlib import Path

from click.testing import CliRunner

from tapecheck.cli import main
from tapecheck.importers.convert import place_of
from tests.support.proxy import stored

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs" / "import.md").read_text(encoding="utf-8")


def test_the_commands_run(project):
    shutil.copytree(HERE / "made_by_vcrpy", "tests/vcr_cassettes")
    call = {"request": {"method": "GET", "url": "https://llm.example.com/v1/models"}, "response": {"status": 200}}
    Path("session.har").write_text(json.dumps({"log": {"entries": [call]}}))
    for command in re.findall(r"^tapecheck (.*)", PAGE, re.M):
        if command.startswith("import"):
            assert CliRunner().invoke(main, command).exit_code == 0
    assert len(stored("httpx")) == len(stored("billing/refund")) == 1
    assert stored("session")[0]["request"]["path"] == "/openai/models"


def test_the_table_of_paths_is_true():
    rows = re.findall(r"^\| `(http\S+)` \| `(\S+)` \|(?: `--upstream (\S+)`)?", PAGE, re.M)
    assert len(rows) == 5
    for url, target, upstream in rows:
        assert (place_of(url, []).target, place_of(url, []).upstream or "") == (target, upstream)
