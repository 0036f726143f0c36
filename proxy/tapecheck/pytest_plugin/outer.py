"""The proxy of `tapecheck MODE -- pytest`, seen from inside pytest."""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from tapecheck.engine.remote import control
from tapecheck.errors import TapecheckError

_ROOT = re.compile(r"(http://([^/]+):\d+)(?:/openai)?")


class OuterProxy(NamedTuple):
    url: str
    mode: str


def outer_proxy() -> OuterProxy | None:
    """Asks only an address that is set as the command sets it, so that a provider never gets the question."""
    unproxied = os.environ.get("NO_PROXY", "")
    for variable in ("BASE_URL", "OPENAI_BASE_URL"):
        found = _ROOT.fullmatch(os.environ.get(variable, ""))
        if found and os.environ.get("no_proxy") == unproxied and {found[2], "*"} & {*unproxied.split(",")}:
            with contextlib.suppress(TapecheckError, LookupError, TypeError):
                return OuterProxy(found[1], control(found[1], "GET", "health")["mode"])
    return None
