"""What a user wrote in a suite or its cases, and which does not do what it seems to."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence

from tapecheck.contract.selection import is_call_path, names_along
from tapecheck.evals.cases import OWN_FIELDS, Case, written_date
from tapecheck.evals.suite import Suite
from tapecheck.evals.template import PLACEHOLDER, field_name, field_of, never_filled_in, variables_in
from tapecheck.model.finding import Finding
from tapecheck.model.values import strings_in
from tapecheck.report.text import counted, some
from tapecheck.wire.exact_json import Json

# How other tools and people name the fields that tapecheck reads.
_OTHER_NAMES = {
    "expected": re.compile(r"_*expect.*|ideal.*|gold.*|ground_?truth|label|target|(correct|reference)_(answer|output)"),
    "verified_at": re.compile(r".*(verif|review|check|validat).*(date|_at|_on|time)|(date|last)_?(verif|review).*"),
    "verified_by": re.compile(r"(verified|reviewed|checked|validated|labell?ed)_?by|verifier|reviewer"),
    "category": re.compile(r"categor.*|(case|test)_(category|type)"),
    "checks": re.compile(r"check|assert(s|ions?)?"),
}


# Grouped, with another decimal mark, or negative as typesetters and accountants write it.
_LIKE_A_NUMBER = re.compile(r"[-+\u2212(]?\d+([,.'\s]\d{3})*([,.\uff0e]\d+)?[-)]?")
_LIKE_JSON = re.compile(r"[\[{].*[\]}]", re.DOTALL)
_POINTS_FOR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(DIV/0|REF|VALUE|NUM|NULL|SPILL)!|NAME\?)")


def warnings_on(suite: Suite, cases: Sequence[Case]) -> list[Finding]:
    found = [*_requests(suite), *_checks(cases), *_metrics(suite), *_names(suite, cases), *_dates(cases)]
    found += _cells(suite, cases)
    return list(dict.fromkeys(found))


def unread_fields(suite: Suite, cases: Sequence[Case]) -> list[str]:
    """Those that nothing reads. A check's or a grader's function may read any, and an app all of its inputs."""
    settings = suite.settings
    if any(grader.call for grader in settings.grader):
        return []
    paths = {selector.text for case in cases for check in case.checks for selector in check.rule.selectors}
    paths |= {metric.at for metric in settings.metrics}
    paths |= {grader.at for grader in settings.grader}
    paths |= {grader.reference.text for grader in settings.grader if grader.reference}
    if paths & {"$", "$.case"}:
        return []
    read = {*OWN_FIELDS, *(name for case in cases for name in suite.inputs_of(case))} - {"expected"}
    read |= {*suite.variables, *variables_in([grader.rubric for grader in settings.grader])}
    read |= {name for case in cases for check in case.checks for name in check.written.variables}
    read |= {name.partition(".")[0] for name in read}
    read |= {field_name(name) for path in paths if "case" in path for name in (*names_along(path), *path.split("."))}
    return [name for name in _filled_fields(cases) if name not in read]


def _requests(suite: Suite) -> Iterator[Finding]:
    settings = suite.settings
    templates: list[Json] = [variant.request for variant in suite.variants]
    templates += [[grader.rubric, grader.request] for grader in settings.grader]
    for text in never_filled_in(templates):
        advice = 'The placeholders are {{ field }}, {{ field | typed }} and {{ file("path") }}.'
        yield _taken_as_text(f"{suite.file}: {text} is no placeholder, and is sent as it stands", advice)
    headers = [list(variant.headers.values()) for variant in suite.variants]
    for text in strings_in([headers, _keys_in(templates)]):
        if found := PLACEHOLDER.search(text):
            message = f"{suite.file}: {found[0]} is in a header or a key, and is sent as it stands"
            yield _taken_as_text(message, "Only the values in a request are filled.")


def _keys_in(value: Json) -> list[Json]:
    if isinstance(value, dict):
        return [*value, *map(_keys_in, value.values())]
    return list(map(_keys_in, value)) if isinstance(value, list) else []


def _checks(cases: Sequence[Case]) -> Iterator[Finding]:
    first_of = {check.written: check for case in reversed(cases) for check in case.checks}
    for written, check in first_of.items():
        for sentence in check.plain.paths_taken_as_text():
            yield _taken_as_text(f"{written.place}: {sentence}", None)
        for text in never_filled_in(written.table):
            yield _taken_as_text(f"{written.place}: {text} is no placeholder, so it stays text", None)
    lacking: dict[tuple[str, str], list[str]] = {}
    for case in cases:
        for check in case.checks:
            for name in check.unfilled:
                lacking.setdefault((check.written.place, name), []).append(case.id)
    for (place, name), ids in lacking.items():
        if any(field_of(case.row.fields, name) is not None for case in cases):
            whose = f"{counted(len(ids), 'case')} with no value for it: {some(ids, 5)}"
            yield _taken_as_text(f"{place}: {{{{ {name} }}}} stays text in {whose}", "Give those cases the field.")
        else:
            similar = difflib.get_close_matches(name, _filled_fields(cases), 1)
            advice = f"Did you mean {{{{ {similar[0]} }}}}?" if similar else "Nothing, if the braces are what is meant."
            yield _taken_as_text(f"{place}: {{{{ {name} }}}} names a field of no case, so it stays text", advice)


def _metrics(suite: Suite) -> Iterator[Finding]:
    for metric in suite.settings.metrics:
        for text in strings_in(metric.rate_of):
            if is_call_path(text) or PLACEHOLDER.search(text):
                advice = "A metric counts one value in all cases. To compare with a case's field, write a check."
                yield _taken_as_text(f'the metric {metric.name} takes "{text}" as text', advice)
        for option in ("ignore_case", "strip"):
            if getattr(metric, option) and metric.rate_of is None:
                message = f"{option} has no effect on the metric {metric.name}, which reads numbers"
                yield Finding("setting-unused", "warning", "$", message, advice="Remove it.")


def _names(suite: Suite, cases: Sequence[Case]) -> Iterator[Finding]:
    for name in _filled_fields(cases):
        if name in OWN_FIELDS or name in suite.variables:
            continue
        misspelt = difflib.get_close_matches(name, _OTHER_NAMES, 1, cutoff=0.85)
        meant = next((own for own, others in _OTHER_NAMES.items() if others.fullmatch(name)), None)
        meant = meant or next(iter(misspelt), None)
        if meant and any(_is_filled(case, name) and not _is_filled(case, meant) for case in cases):
            message = f"the field {name} is not read as {meant}, which is the name that tapecheck looks for"
            yield Finding("field-misnamed", "warning", "$", message, advice=f"If that is meant, rename it to {meant}.")


def _dates(cases: Sequence[Case]) -> Iterator[Finding]:
    if unsure := [case for case in cases if len(case.verified_days) > 1]:
        first = unsure[0]
        message = (
            f"{first.row.place}: verified_at {written_date(first.row)!r} could have the day or the month first, "
            f"and counts as the older, {first.verified_at}"
        )
        if others := list(dict.fromkeys(repr(written_date(case.row)) for case in unsure[1:])):
            message += f"; so do {some(others, 5)}"
        yield Finding("date-ambiguous", "warning", "$", message, advice="Write it as YYYY-MM-DD.")


def _cells(suite: Suite, cases: Sequence[Case]) -> Iterator[Finding]:
    """A table's cells that may not be what was meant: errors, and numbers in a form that has no single reading."""
    rows = [(case.row, case.row.typed) for case in cases if case.row.typed is not None]
    requests = strings_in([variant.request for variant in suite.variants])
    sent_typed = {field_name(m["name"]) for text in requests for m in PLACEHOLDER.finditer(text) if m["typed"]}
    in_checks = (name for case in cases for check in case.checks for name in check.written.variables)
    as_values = {"expected", *sent_typed, *in_checks}
    has_decimal_commas = any(re.fullmatch(r"-?\d+,\d{1,2}", text) for row, _ in rows for text in row.fields.values())
    for name in _filled_fields(cases) if rows else ():
        cells = [(row.place, row.fields.get(name, ""), typed.get(name)) for row, typed in rows]
        for place, text, value in cells:
            is_text = isinstance(value, str) and _LIKE_A_NUMBER.fullmatch(text) and not re.fullmatch("[0-9]+", text)
            if _SPREADSHEET_ERROR.fullmatch(text):
                cause, advice = "is a spreadsheet's error, and is taken as text", "Mend its formula."
            elif name in as_values and (is_text or (has_decimal_commas and _POINTS_FOR_THOUSANDS.fullmatch(text))):
                cause = "is taken as text" if is_text else f"is taken as {float(text):g}"
                advice = "If it is a number, write it as JSON does, such as 1200.5."
            elif name in sent_typed and isinstance(value, str) and _LIKE_JSON.fullmatch(text):
                cause, advice = "is not valid JSON, and is sent as text", "Look for curly or single quotation marks."
            else:
                continue
            yield Finding("cell-unclear", "warning", "$", f"{place}: {name} {text!r} {cause}", advice=advice)
            break


def _filled_fields(cases: Sequence[Case]) -> list[str]:
    names = dict.fromkeys(name for case in cases for name in case.row.fields if _is_filled(case, name))
    return list(dict.fromkeys(map(field_name, names)))


def _is_filled(case: Case, name: str) -> bool:
    return case.row.fields.get(name) not in (None, "")


def _taken_as_text(message: str, advice: str | None) -> Finding:
    return Finding("taken-as-text", "warning", "$", message, advice=advice)
