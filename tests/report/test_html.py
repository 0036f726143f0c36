import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tapecheck.model.finding import Finding
from tapecheck.report.html import render
from tests.support.provider import Provider, Reply
from tests.support.reports import RENAMED, entry, report, saying

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --dump-dom""".split()
MARKUP = '</pre><img src="/beacon"><script>document.title="ran"</script>' + "w" * 200
# A frame's colour scheme is what the page inside it takes for the user's preference.
MEASURE = """<!doctype html><link rel="icon" href="data:,">
<iframe src="/report" width="1000" style="color-scheme: light"></iframe>
<iframe src="/report" width="360" style="color-scheme: dark"></iframe>
<script>onload = () => document.body.textContent = JSON.stringify(Array.from(frames, frame => {
  const page = frame.document, box = selector => page.querySelector(selector).getBoundingClientRect();
  return {
    title: page.title, live: page.querySelector(".live pre").textContent,
    foreign: page.querySelectorAll("img, script").length,
    beside: box(".recorded").top == box(".live").top && box(".recorded").right <= box(".live").left,
    overflows: page.documentElement.scrollWidth > frame.innerWidth,
    red: parseInt(frame.getComputedStyle(page.body).backgroundColor.slice(4)),
  };
}))</script>"""


def test_one_cause_is_one_card_and_long_lists_are_cut():
    page = render(report(*(entry(f"c{number}", RENAMED) for number in range(600))))
    assert page.count("<article") == 1
    assert "In 600 calls" in page
    assert "And 100 more" in page


def test_markup_is_escaped_and_nothing_is_fetched():
    page = render(saying(MARKUP))
    assert not re.search(r"<img|<script|https?:|url\(|@import", page)
    assert "&lt;script&gt;" in page


def test_a_finding_with_no_calls_or_values_renders():
    assert "just this" in render(report(findings=[Finding("r", "info", "$", "just this")]))


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_in_a_real_browser(tmp_path):
    pages, fetched = {"/": MEASURE, "/report": render(saying(MARKUP))}, set()

    def serve(request):
        fetched.add(request.target)
        return Reply(pages.get(request.target, "").encode(), headers=[("Content-Type", "text/html; charset=utf-8")])

    flags = [*FLAGS, f"--user-data-dir={tmp_path}", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with Provider(serve) as site:
        dom = subprocess.run([CHROMIUM, *flags, site.url], capture_output=True, text=True, timeout=120, check=True)
    light, dark = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.stdout, re.S)[1]))
    assert light.pop("red") > 200 > 50 > dark.pop("red")
    expected = {"title": "Failed · tapecheck verify", "live": MARKUP, "foreign": 0, "beside": True, "overflows": False}
    assert light == dark == expected
    assert fetched == set(pages)
