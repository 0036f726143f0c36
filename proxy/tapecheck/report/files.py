"""Reports as files. The suffix picks the form."""

from __future__ import annotations

import importlib
import json
import re
from pathlib import Path

from pydantic import ValidationError

from tapecheck.errors import ConfigError, TapecheckError
from tapecheck.model.report import Report
from tapecheck.model.settings import first_mistake

_RENDERERS = {".md": "markdown", ".xml": "junit", ".html": "html"}  # modules, imported when asked for
_HALF_PAIR = re.compile(r"[\ud800-\udfff]")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".json", *_RENDERERS):
        raise ConfigError(f"the report {path} must end in .json, .md, .xml (JUnit) or .html, which picks its form")


def write_report(report: Report, path: Path) -> None:
    check_suffix(path)
    renderer = _RENDERERS.get(path.suffix.lower())
    text = importlib.import_module(f"tapecheck.report.{renderer}").render(report) if renderer else to_json(report)
    save(path, text)


def save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        cause = f"{error.filename} is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise TapecheckError(f"cannot write the report {path}: {cause}") from None


def to_json(report: Report) -> str:
    """Half a surrogate pair is spelled out as text, since many JSON parsers refuse it even as an escape."""
    text = json.dumps(report.model_dump(), indent=2, ensure_ascii=False)
    return _HALF_PAIR.sub(lambda found: f"\\\\u{ord(found[0]):04x}", text) + "\n"


def read_report(path: Path) -> Report:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise TapecheckError(f"cannot read the report {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise TapecheckError(f"{path} is not a JSON report, as --report NAME.json writes it: {error}") from None
    if not isinstance(document, dict) or not {"version", "mode", "verdict"} <= document.keys():
        raise TapecheckError(f"{path} is not a tapecheck report: it lacks a version, a mode or a verdict")
    if isinstance(document["version"], int) and document["version"] > 1:
        raise TapecheckError(f"{path} is a report of version {document['version']}; upgrade tapecheck to read it")
    try:
        return Report.model_validate(document)
    except ValidationError as error:
        raise TapecheckError(f"{path} is a damaged report: {first_mistake(error)}") from None
