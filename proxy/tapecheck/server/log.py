"""Turns what aiohttp would log into findings."""

from __future__ import annotations

import logging
import os
import traceback

from aiohttp.http_exceptions import BadHttpMessage, LineTooLong

from tapecheck.model.finding import Finding
from tapecheck.server.context import Context


class _ToLedger(logging.Handler):
    """aiohttp's own log lines quote raw requests, keys and all. These say what happened without them."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, LineTooLong):
            limit = self._context.settings.limits.max_header_bytes
            message = f"refused a request with a header of more than {limit:,} bytes (limits.max_header_bytes)"
            finding = Finding("request-refused", "breaking", "$.request", message)
        elif isinstance(error, BadHttpMessage):
            message = "refused a request that is not HTTP; the proxy's URL starts with http://, not https://"
            finding = Finding("request-refused", "warning", "$.request", message)
        elif isinstance(error, Exception) and not isinstance(error, ConnectionError):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}"
            finding = Finding("internal-error", "breaking", "$", f"tapecheck itself failed on a call: {where}")
        else:
            return
        self._context.ledger.add_finding(finding)


def server_logger(context: Context) -> logging.Logger:
    logger = logging.Logger("tapecheck.server")
    logger.addHandler(_ToLedger(context))
    return logger
