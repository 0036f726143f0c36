"""The set-up of Vitest, Jest or `node --test`: a file that loads tapecheck's hook, and the line that names it."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tapecheck.config.file import text_of

_PACKAGE = Path("package.json")
_STEM = "tapecheck.setup"
_INTRO = (
    "// Gives each test a cassette under `tapecheck record`, `replay` and `verify`. In any other run it does nothing.\n"
)
_FOR_VITEST = """\
if (globalThis.process?.env.TAPECHECK_JS) {
  const { createRequire } = await import("node:module");
  const tapecheck = createRequire(import.meta.url)(process.env.TAPECHECK_JS);
  await tapecheck.vitest(await import("vitest"), (name) => import(/* @vite-ignore */ name));
}
"""
_NODE_TEST = re.compile(r'\b(?:node|tsx)(?=(?: [^"&|;\n]*)? --test(?![\w-]))')
_COMMENT_LINE = re.compile(r"^[ \t]*(//|/?\*).*", re.MULTILINE)
_PROJECTS = re.compile(r"""\b(projects|workspace)["']?\s*:""")  # the setting would not reach their tests
_JEST_OBJECT = r"(?:module\.exports =|export default|const \w*[cC]onfig(?:: [\w.]+)? =) (?:defineConfig\()?\{"


@dataclass(frozen=True, slots=True)
class JsSetup:
    file: Path
    text: str
    line: str  # what to add where, in words
    config: Path | None  # None if the line is left to the user
    config_text: str = ""  # with the line


def runner_of(command: Sequence[str]) -> str | None:
    """`vitest`, `jest` or `node`, if the command or the package's scripts that it names run that."""
    scripts = _package().get("scripts")
    scripts = dict(scripts) if isinstance(scripts, dict) else {}
    lines = [" ".join(command)]
    for line in lines:
        if runner := re.search(r"(?:^|[\s/])(vitest|jest)(?:\.m?js)?(?:\s|$)", line):
            return runner[1]
        if _NODE_TEST.search(line):
            return "node"
        if re.search(r"\b(npm|pnpm|yarn|bun)\b", line):
            lines += [str(scripts.pop(word)) for word in line.split() if word in scripts]
    return None


def setup_for(runner: str) -> JsSetup:
    if runner == "vitest":
        return _for_vitest()
    file = Path(f"{_STEM}.cjs")
    text = f"{_INTRO}if (process.env.TAPECHECK_JS) require(process.env.TAPECHECK_JS).{runner}();\n"
    if runner == "jest":
        line = f'add to Jest\'s config: setupFilesAfterEnv: ["<rootDir>/{file}"]'
        return JsSetup(file, text, line, *_jest_config(f'"<rootDir>/{file}"'))
    flag, package = f"--import ./{file}", _read(_PACKAGE)
    if _STEM not in package:
        package = _NODE_TEST.sub(rf"\g<0> {flag}", package)
    config = _PACKAGE if _STEM in package else None
    return JsSetup(file, text, f"run the tests with: node {flag} --test", config, package)


def _for_vitest() -> JsSetup:
    file = Path(f"{_STEM}.mjs")
    entry = f'"./{file}"'
    config = _first("vitest.config.*", "vite.config.*", "vitest.workspace.*")
    if config:
        text = _with_entry(_read(config), "setupFiles", entry, r"\btest: \{", "setupFiles")
    else:
        config, text = Path("vitest.config.mjs"), f"export default {{\n  test: {{ setupFiles: [{entry}] }},\n}};\n"
    is_usable = text and not _names_a_config() and not _first("vitest.workspace.*")
    line = f"add to Vitest's config, under test: setupFiles: [{entry}]"
    return JsSetup(file, _INTRO + _FOR_VITEST, line, config if is_usable else None, text)


def _jest_config(entry: str) -> tuple[Path | None, str]:
    key = "setupFilesAfterEnv"
    config = _first("jest.config.*") or (_PACKAGE if "jest" in _package() else None)
    if config is None:
        config, text = Path("jest.config.json"), f'{{\n  "{key}": [{entry}]\n}}\n'
    elif config.suffix == ".json":
        opening = r'"jest": ?\{' if config == _PACKAGE else r"\A\W?\s*\{"
        text = _with_entry(_read(config), key, entry, opening, f'"{key}"')
    else:
        text = _with_entry(_read(config), key, entry, _JEST_OBJECT, key)
    return config if text and not _names_a_config() else None, text


def _with_entry(text: str, key: str, entry: str, opening: str, spelled_key: str) -> str:
    """A config's text with the entry first in the list under that key. Empty unless there is just one place for it.

    `opening` finds the start of the object that the key belongs in.
    """
    code = _COMMENT_LINE.sub(lambda comment: " " * len(comment[0]), text)
    if _STEM in code:
        return text
    places = list(re.finditer(rf"""\b{key}\b(["']?\s*:\s*(?:(\[)|(["'][^"'\n]*["'])))?""", code))
    openings = list(re.finditer(opening, code))
    if _PROJECTS.search(code) or len(places or openings) != 1:
        return ""
    if not places:
        start = openings[0].end()
        return "" if _spreads_another(code[start:]) else _with_first(text, start, f"{spelled_key}: [{entry}]")
    if places[0][2]:
        return _with_first(text, places[0].end(), entry)
    if places[0][3]:
        return f"{text[: places[0].start(3)]}[{entry}, {places[0][3]}]{text[places[0].end() :]}"
    return ""


def _spreads_another(members: str) -> bool:
    """Whether the object that has just been opened takes in another's members, which may have the same key."""
    depth = 0
    for token in re.findall(r"[{}\[\]()]|\.\.\.", members):
        depth += (token in "{[(") - (token in "}])")
        if depth < 0:
            break
        if token == "..." and depth == 0:
            return True
    return False


def _with_first(text: str, start: int, member: str) -> str:
    """Puts it first in the list or object that opens before `start`, spaced as the member that was first."""
    rest = text[start:].lstrip()
    if rest.startswith(("]", "}")):
        return text[:start] + member + text[start:]
    space = text[start : len(text) - len(rest)]
    return f"{text[:start]}{space}{member},{space or ' '}{rest}"


def _names_a_config() -> bool:
    """Whether a script gives the runner a config or a root of its own."""
    return bool(re.search(r"\b(vitest|jest)\b[^\"&|;]* (-[cr]|--config|--root|--rootDir)\b", _read(_PACKAGE)))


def _first(*patterns: str) -> Path | None:
    found = (path for pattern in patterns for path in sorted(Path().glob(pattern)))
    return next((path for path in found if re.fullmatch(r"\.([cm]?[jt]s|json)", path.suffix)), None)


def _read(path: Path) -> str:
    """So that writing it back changes no byte."""
    return path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""


def _package() -> dict[str, object]:
    try:
        package = json.loads(text_of(_PACKAGE))
    except (ValueError, RecursionError):  # the package manager has better words for that
        return {}
    return package if isinstance(package, dict) else {}
