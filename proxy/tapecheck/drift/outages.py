"""Tells an answer that says nothing about the API's structure from one that can be compared."""

from __future__ import annotations

import re

from tapecheck.dialects.view import View
from tapecheck.drift.rules import finding
from tapecheck.model.finding import Finding
from tapecheck.wire.exact_json import to_text

_KEY, _LIMIT, _TIMEOUT = "the key was rejected", "a rate limit or quota was reached", "the provider timed out"
_OUTAGE, _SLIP = "the provider is not available", "the model failed this time"
_BY_STATUS = {401: _KEY, 403: _KEY, 407: _KEY, 402: _LIMIT, 429: _LIMIT, 408: _TIMEOUT, 504: _TIMEOUT}
_BY_STATUS |= dict.fromkeys((409, 423, 424, 425, 498, 499), _OUTAGE)
# Several providers send these under the status 400, or inside a 200.
_BY_WORDS = {
    _KEY: r"(invalid|incorrect|missing|expired|no)[ _-](x-)?api[ _-]?key|api[ _-]?key[ _](is )?(not|invalid|expired)"
    r"|unauthenticated|unauthori[sz]ed|authentication[ _](error|fail|required)|(unable|failed|not) (to )?authenticate"
    r"|(invalid|incorrect|missing|expired|bad)[ _-](credentials|(access|auth\w*|bearer|api)[ _-]token|authori[sz]ation)"
    r"|security token|location is not supported",
    _LIMIT: r"rate[ _-]?limit|quota|credit balance|billing|usage limit|resource[ _]exhausted|too many requests|throttl",
    _TIMEOUT: r"timed out|timeout while|deadline[ _]exceeded",
    _OUTAGE: r"overloaded|temporarily|try again later|at capacity|server[ _]error",
    _SLIP: r"failed_generation|tool_use_failed|json_validate_failed",
}
_IN_JSON = re.compile(r'"([\w-]{1,128}+)"')
_AS_A_NAME = re.compile(r"""(?<=['"`./])[\w-]++|(?<![\w-])(?:[^\W_]++[_-]|[a-z]++[A-Z])[\w-]++""")


def outage_in(recorded: View | None, live: View) -> Finding | None:
    """None also for an error that was recorded on purpose and came again."""
    if recorded and live.is_blank and (recorded.answer.text or recorded.answer.tool_calls) and not _has_members(live):
        return finding("could-not-check", "warning", "$.response", f"{_OUTAGE}: its answer is blank", None, "nothing")
    if live.dialect.has_envelope and live.is_cut and not (recorded and recorded.is_cut):
        return finding("could-not-check", "warning", "$.response", "the answer holds no result", None, "nothing")
    cause, status = _cause(live), live.interaction.response.status
    if cause is None or (recorded and recorded.interaction.response.status == status and _cause(recorded) == cause):
        return None
    was = None if recorded is None else recorded.error or f"HTTP {recorded.interaction.response.status}"
    path = "$.status" if status >= 400 else "$.response"
    return finding("could-not-check", "warning", path, f"{cause}: {live.error}", was, live.error)


def _has_members(view: View) -> bool:
    """Those around an empty list of choices can be compared, and the list may be empty because the API has changed."""
    return view.interaction.response.body.form == "json" and bool(view.response)


def _without_the_apps_names(words: str, view: View) -> str:
    """An error may name a tool or a field of the request, such as `get_billing`. A bare word is taken for prose."""
    sent = set(_IN_JSON.findall(to_text(view.request)))
    return _AS_A_NAME.sub(lambda name: "" if name[0] in sent else name[0], words)


def _cause(view: View) -> str | None:
    if view.error is None:
        return None
    status = view.interaction.response.status
    if status in _BY_STATUS or status >= 500:
        return _BY_STATUS.get(status, _OUTAGE)
    if view.dialect.has_lost_its_session(view.interaction):
        return "the server has ended the session"
    if status in (404, 405, 410):
        return None  # whatever the words, such as those of a path that is not found
    words = view.error if status < 400 else to_text(view.response)[:4000]
    for cause, pattern in _BY_WORDS.items():
        says_so = re.compile(pattern, re.IGNORECASE).search
        if says_so(words) and says_so(_without_the_apps_names(words, view)):  # which reads the whole request
            return cause
    is_passing = status < 400 and not view.dialect.is_refusal(view.response)
    return "the provider reported an error inside its answer" if is_passing else None
