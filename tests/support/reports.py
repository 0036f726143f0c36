"""Reports to render and merge."""

from tapecheck.model.finding import Finding, ValueDifference
from tapecheck.model.report import Entry, Report, Unused, verdict_of

RENAMED = Finding(
    "field-renamed",
    "breaking",
    "$.response.usage.total",
    "total is now sum",
    "total: integer",
    "sum: integer",
    "Fix it.",
)
NEW_MODEL = Finding("model-changed", "warning", "$.model", "another model answered", "m-1", "m-2")
ADDED = Finding("field-added", "info", "$.response.tier", "tier is new")
OUTAGE = Finding("could-not-check", "warning", "$", "HTTP 503: overloaded")
NO_CALLS = Finding("no-calls", "warning", "$", "no call reached the proxy")


def entry(cassette="a", *findings, verdict=None, count=1):
    if verdict is None:
        is_breaking = any(finding.severity == "breaking" for finding in findings)
        verdict = "breaking" if is_breaking else "inconclusive" if OUTAGE in findings else "ok"
    return Entry(cassette=cassette, method="POST", path="/chat", verdict=verdict, count=count, findings=list(findings))


def report(*entries, mode="verify", findings=(), **fields):
    verdict = verdict_of(entries, findings, fields.get("fail_on", "breaking"))
    return Report(**{"verdict": verdict, **fields}, mode=mode, interactions=list(entries), findings=list(findings))


def unused(cassette, index=0, key="k"):
    return Unused(cassette=cassette, index=index, method="POST", path="/chat", key=key)


def saying(text):
    """A report with `text` in every place that a provider or a user can fill."""
    differences = (ValueDifference(text, f"{text} a {text}", f"{text} b {text}"), ValueDifference(text, None, text))
    miss = {"alternatives": (text,), "summary": text, "differences": differences, "closest": text, "evidence": text}
    miss["verbatim"] = (f"tapecheck record {text}",)
    findings = [
        Finding(text, "breaking", text, text, text, text, text),
        Finding("replay-miss", "breaking", "$.request", text, advice=f"run: tapecheck record {text}", **miss),
        Finding("field-added", "info", text, text),
    ]
    call = Entry(cassette=text, method=text, path=text, verdict="breaking", findings=findings)
    return report(call, findings=findings[:1], notes=[text], unused=[unused(text)])
