"""What the templates need to know about the project in the current folder."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tapecheck.cassette.names import is_of_an_eval
from tapecheck.cassette.store import Store
from tapecheck.commands.scaffold.js_setup import JsSetup, runner_of, setup_for
from tapecheck.config.file import read_toml
from tapecheck.config.settings import Settings
from tapecheck.config.upstreams import provider_of
from tapecheck.dialects.presets import PRESETS, USUAL_PRESET
from tapecheck.errors import ConfigError
from tapecheck.run.selection import files_below

_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(r"((dev|tests?)[-_])?requirements([-_/](base|dev|tests?))?\.txt")
_WITH_SOURCE = re.compile(r"^[^#\n]*(\btapecheck(\[\w+\])? *@|/tapecheck(-[^/\s]+\.whl|\.git|@))", re.M | re.I)
_FROM_VARIABLE = '"${TAPECHECK_SOURCE:?Set this repository variable to the URL or path that tapecheck installs from}"'
_NODE = {
    "pnpm-lock.yaml": ["corepack enable", "pnpm install --frozen-lockfile"],
    "yarn.lock": ["corepack enable", "yarn install"],
    "package-lock.json": ["npm ci"],
    "package.json": ["npm install"],
}


@dataclass(frozen=True, slots=True)
class Project:
    repository: Path
    prefix: str  # from the repository to the project, ending in a slash; or empty
    command: str
    runs_pytest: bool
    uses_plugin: bool
    js_runner: str | None
    js_setup: JsSetup | None  # for a cassette for each of its tests
    install: Install
    python: str
    cassettes: str
    has_recordings: bool
    pending: str
    keys: list[tuple[str, ...]]  # each with the variables that may hold it
    variables: list[str]  # what else its clients need to find their provider, such as a region
    suites: list[str]

    @property
    def secrets(self) -> list[str]:
        return list(dict.fromkeys(variable for key in self.keys for variable in key))

    def run(self, mode: str, *reports: str) -> str:
        """The shell line that runs the tests. `reports` are shell words."""
        if self.uses_plugin:
            return " ".join([self.command, f"--tapecheck={mode}", *(f"--tapecheck-report={path}" for path in reports)])
        return " ".join(["tapecheck", mode, *(f"--report {path}" for path in reports), "--", self.command])


def survey(settings: Settings, command: Sequence[str], plugin: bool | None) -> Project:
    folder = Path.cwd().resolve()
    repository = next((place for place in [folder, *folder.parents] if (place / ".git").exists()), folder)
    is_node = (folder / "package.json").is_file() and not any(files_below(folder, ["test_*.py", "*_test.py"]))
    command = command or (["npm", "test"] if is_node else ["pytest"])
    runs_pytest = "pytest" in map(os.path.basename, command)
    js_runner = None if runs_pytest else runner_of(command)
    if plugin and not (runs_pytest or js_runner):
        raise ConfigError(
            f"--plugin is for pytest, Vitest, Jest and node --test, and the command is {shlex.join(command)}"
        )
    store = Store(settings.cassettes)
    names = store.names()
    if plugin is None and js_runner:  # cassettes that are named by request would no longer be found
        plugin = all(map(is_of_an_eval, names)) or any(folder.glob("tapecheck.setup.*"))
    elif plugin is None:
        plugin = runs_pytest and any(name.rpartition("/")[2].startswith("test_") for name in names)
    install = _install_for(folder, repository, runs_pytest=runs_pytest)
    suites = {path.relative_to(folder).as_posix(): table for path, table in _suites(folder)}

    requests = (call.request for name in names for call in store.read(name).interactions)
    presets = {provider_of(request.target, dict(request.headers)) for request in requests}
    presets = presets or {
        name for name, preset in PRESETS.items() if re.search(rf"\b({preset.sdk_names or name})\b", install.declared)
    }
    presets |= {name for table in suites.values() for name in _upstreams_of(table)}
    used = [preset for name, preset in PRESETS.items() if name in presets]
    keys = [preset.key_variables for preset in used if preset.key_variables and not preset.is_signed]
    keys += [(part,) for preset in used if preset.is_signed for part in preset.key_variables]  # it needs them all
    keys += [(settings.key_env,)] if settings.key_env else []
    return Project(
        repository=repository,
        prefix="".join(f"{part}/" for part in folder.relative_to(repository).parts),
        command=shlex.join(command),
        runs_pytest=runs_pytest,
        uses_plugin=plugin and runs_pytest,
        js_runner=js_runner,
        js_setup=setup_for(js_runner) if js_runner and plugin else None,
        install=install,
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        cassettes=Path(os.path.relpath(settings.cassettes)).as_posix(),
        has_recordings=bool(names),
        pending=Path(os.path.relpath(settings.pending)).as_posix(),
        keys=list(dict.fromkeys(keys)) or [PRESETS[USUAL_PRESET].key_variables],
        variables=list(dict.fromkeys(variable for preset in used for variable in preset.other_variables)),
        suites=list(suites),
    )


def _upstreams_of(suite: dict[str, object]) -> list[str]:
    """Of each request in it: its own, its variants' and its graders'."""
    lists = [tables for key in ("variant", "grader") if isinstance(tables := suite.get(key), list)]
    parts = [suite, *(table for tables in lists for table in tables if isinstance(table, dict))]
    usual = suite.get("upstream", USUAL_PRESET)
    return [str(part.get("upstream", usual)) for part in parts if part.keys() & {"request", "upstream"}]


def _suites(folder: Path) -> list[tuple[Path, dict[str, object]]]:
    found = []
    for path in files_below(folder, ["*.toml"]):
        with contextlib.suppress(ConfigError):  # some other tool's file
            table = read_toml(path)
            if "cases" in table and table.keys() & {"request", "function", "command", "variant"}:
                found.append((path, table))
    return found


@dataclass(frozen=True, slots=True)
class Install:
    """The shell lines with which CI installs a project and tapecheck."""

    lines: list[str]
    is_node: bool
    needs_variable: bool  # nothing here says where CI can get tapecheck
    declared: str  # the text of the dependency files


def _install_for(folder: Path, repository: Path, *, runs_pytest: bool) -> Install:
    """No line asks a registry for the name `tapecheck`: the project is on none, so it could be a stranger's package."""
    paths = [*folder.glob("*.txt"), *folder.glob("requirements/*.txt")]
    requirements = sorted(filter(_REQUIREMENTS.fullmatch, (path.relative_to(folder).as_posix() for path in paths)))
    declared = _text_of(folder, "pyproject.toml", "setup.py", "package.json", *requirements)
    pip, lines = "python -m pip install", _pip_lines(folder, requirements)
    if lock := _text_of(folder, "uv.lock"):
        pip = "uv pip install"
        lines = ["python -m pip install uv", "uv sync --locked --all-extras", 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"']
    elif lock := _text_of(folder, "poetry.lock"):
        pip = "poetry run python -m pip install"
        lines = ["pipx install poetry", "poetry install", 'echo "$(poetry env info --path)/bin" >> "$GITHUB_PATH"']
    is_declared = 'name = "tapecheck"' in lock if lock else bool(_WITH_SOURCE.search(declared))
    source = None if is_declared else _own_source(folder, repository)
    own = [] if is_declared else [f"{pip} {shlex.quote(source) if source else _FROM_VARIABLE}"]
    # First, so that pip takes a bare `tapecheck` among the project's dependencies as met.
    lines = [*lines, *own] if lock else [*own, *lines]
    lines += [f"{pip} pytest"] if runs_pytest and 'name = "pytest"' not in lock else []  # one that is there stays
    node = next((steps for file, steps in _NODE.items() if (folder / file).is_file()), [])
    return Install([*lines, *node], bool(node), not (is_declared or source), declared)


def _pip_lines(folder: Path, requirements: list[str]) -> list[str]:
    table = read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").is_file() else {}
    words = [f"-r {file}" for file in requirements]
    if isinstance(project := table.get("project"), dict):
        extras = ",".join(name for name in _GROUPS if name in project.get("optional-dependencies", ()))
        words.append(f"-e '.[{extras}]'" if extras else "-e .")
    elif (folder / "setup.py").is_file():
        words.append("-e .")
    groups = [f"--group {name}" for name in _GROUPS if name in table.get("dependency-groups", ())]
    lines = ["python -m pip install --upgrade pip"] if groups else []
    return [*lines, f"python -m pip install {' '.join([*words, *groups])}"] if words or groups else []


def _own_source(folder: Path, repository: Path) -> str | None:
    """Where this copy was installed from, if CI can get there too."""
    origin = json.loads(metadata.distribution("tapecheck").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if url.scheme == "file":
        path = Path(url2pathname(url.path)).resolve()
        if not path.is_relative_to(repository):
            return None
        up = "../" * len(folder.relative_to(repository).parts)
        return f"{up or './'}{path.relative_to(repository).as_posix()}"
    if url.scheme not in ("https", "ssh") or url.query:  # a query may be a token
        return None
    host = url.netloc.rpartition("@")[2]
    address = f"{url.scheme}://{'git@' * (url.scheme == 'ssh')}{host}{url.path}"
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    return f"tapecheck @ {address}" + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _text_of(folder: Path, *files: str) -> str:
    paths = (folder / file for file in files)
    return "\n".join(path.read_text(encoding="utf-8-sig", errors="replace") for path in paths if path.is_file())
