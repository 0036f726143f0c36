"""What a whole run says about the recordings that it did not use."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from tapecheck.config.settings import Settings
from tapecheck.model.report import Report
from tapecheck.report.text import counted, some

REPORT = ".tapecheck/replay.json"  # for the replay that shows `prune` what is unused


def offer_to_prune(
    report: Report, cassettes: Sequence[str], settings: Settings, replay: str, prune_flags: Sequence[str]
) -> None:
    """`replay` is the command line that replays the run, or serves it, and writes `REPORT`."""
    if not cassettes:
        return
    prune = shlex.join(["tapecheck", "prune", *prune_flags, "--report", REPORT, "--yes"])
    then = ";" if settings.fail_unused else " &&"  # which fails that replay
    where = f"{counted(len(cassettes), 'cassette')}: {some(list(cassettes), 3)}"
    report.notes.append(f"Recordings went unused in {where}.")
    if report.command:
        report.offer("If nothing else needs them, remove them", f"{replay}{then} {prune}")
    else:  # a server, which cannot know how much of the suite has run
        report.offer("If nothing needs them, run the whole suite against", replay)
        report.offer("Then stop that, and run", prune)
