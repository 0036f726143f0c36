import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tapecheck.model.finding import Finding
from tapecheck.model.report import Report
from tapecheck.report.markdown import prose, render
from tapecheck.report.merge import merge
from tests.support.reports import NEW_MODEL, OUTAGE, RENAMED, entry, report, saying

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = [
    "`",
    "```",
    "|",
    "\\",
    "\n",
    " ",
    " ",
    "a",
    "1.",
    "- ",
    "# ",
    "**",
    "_",
    "~~",
    "<b>",
    "<!--",
    "&lt;",
    "$",
    ": ",
]
MARKUP += ["@all", "#12", "GH-12", "[a](b)", "![a](b)", "https://a.test", "www.a.test", "a@b.test", ":smile:", "\ud83d"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(MARKUP), min_size=1, max_size=6).map("".join).filter(str.strip))
@example("`" * 100)
@example("a\\|b")
def test_foreign_text_adds_no_markup_link_or_mention(text):
    tokens = PARSER.parse(render(saying(text)).encode().decode())
    blocks = [token.type for token in tokens if token.type not in ("inline", "paragraph_open", "paragraph_close")]
    expected = PARSER.parse(render(saying("x")))
    assert blocks == [t.type for t in expected if t.type not in ("inline", "paragraph_open", "paragraph_close")]
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
        "s_open",
        "s_close",
    }
    outside_code = " ".join(child.content for child in inline if child.type == "text")
    assert not re.search(r"[@#$<`]|GH-\d|://|www\.|:smile:", outside_code)


def test_recorded_and_live_stand_side_by_side():
    finding = Finding("type-changed", "breaking", "$.a", "changed", "string | null", "`x`")
    html = PARSER.render(render(report(entry("a", finding), entry("b", finding))))
    assert html.count("<td><code>string | null</code></td>\n<td><code>`x`</code></td>") == 1


def test_prose_stays_readable():
    assert prose("It's gone (since 1.5), see usage.total.") == "It's gone (since 1.5), see `usage.total`."
    assert prose("not signed: tapecheck finds no credentials") == "not signed: tapecheck finds no credentials"


def test_a_command_stays_in_one_piece_also_after_a_merge():
    shard = report(entry("a", RENAMED.offering("run it", "A=1 B=2 npx vitest -t 'a: b'")))
    shard.offer("Then", "tapecheck prune --yes")
    text = render(merge({"one": Report.model_validate_json(shard.model_dump_json())}))
    assert "**To do:** Fix it.\n\nor run it: `A=1 B=2 npx vitest -t 'a: b'`\n" in text
    assert "Then: `tapecheck prune --yes`\n" in text
    assert "verbatim" not in report(entry("a", RENAMED)).model_dump_json()


def test_a_secret_that_is_learned_late_leaves_the_command():
    finding = RENAMED.offering("run it", "app --key s3cret").scrubbed(lambda text: text.replace("s3cret", "gone"))
    run = report(entry("a", finding))
    assert "s3cret" not in run.model_dump_json()
    assert "`app --key gone`" in render(run)


def test_only_drift_in_verify_ends_with_the_commands_to_accept():
    text = render(report(entry("a", RENAMED)))
    assert re.findall(r"```sh\n(.*)\n", text) == ["tapecheck accept", "tapecheck accept --from DIR"]
    assert text.endswith("```\n")
    for run in (report(entry("a", OUTAGE)), report(entry()), report(entry("a", RENAMED), mode="replay")):
        assert "accept" not in render(run)
    broken = Finding("contract", "breaking", "$.text", "it is empty")
    assert "accept" not in render(report(entry("a", broken, NEW_MODEL)))


@pytest.mark.parametrize("filler", ["x", "🙂" * 3000, "` @" * 3000], ids=["short", "wide", "markup"])
def test_it_fits_an_issue_and_says_what_was_cut(filler):
    findings = [Finding("gone", "breaking", f"$.f{n}", filler, filler, filler, filler) for n in range(2000)]
    left = {"notes": [filler] * 99}
    text = render(report(entry(filler, *findings), **left))
    assert len(text.encode()) <= 65_536
    cut = int(re.search(r"([\d,]+) more findings did not fit", text)[1].replace(",", ""))
    assert 0 < text.count("### Breaking") == 2000 - cut
    assert "tapecheck accept --from DIR" in text
