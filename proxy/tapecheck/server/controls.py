"""The proxy's own routes, below /__tapecheck/."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from aiohttp import web

from tapecheck.cassette.names import file_of
from tapecheck.core.call import Reply
from tapecheck.core.dispatcher import TEST_HEADER, Dispatcher
from tapecheck.core.replies import error_reply, json_reply
from tapecheck.errors import ConfigError, TapecheckError
from tapecheck.faults.spec import only_in_replay
from tapecheck.model.report import Report
from tapecheck.server.peer import HttpPeer
from tapecheck.wire.exact_json import parse_or_none

CONTROL = "/__tapecheck/"
SetFault = Callable[[str | None, str | None], None]  # the fault, or None to lift it; and the cassette
MakeReport = Callable[[bool], Awaitable[Report]]  # told whether to judge as if the run ended now

_Control = Callable[[web.BaseRequest], Awaitable[Reply]]
_FAULT_USAGE = 'send {"fault": "NAME"}, and for one cassette alone add "cassette"'
_PATIENCE = 0.5  # seconds; an app may have its whole answer before the upstream has closed it
_DONE = {"status": "ok"}


class Controls:
    def __init__(self, dispatcher: Dispatcher, report: MakeReport, set_fault: SetFault | None) -> None:
        self._dispatcher = dispatcher
        self._make_report = report
        self._set_fault = set_fault
        self._routes: dict[str, dict[str, _Control]] = {
            "health": {"GET": self._health, "HEAD": self._health},
            "requests": {"GET": self._requests},
            "reset": {"POST": self._reset},
            "report": {"GET": self._report},
            "fault": {"POST": self._fault, "DELETE": self._fault},
        }
        if dispatcher.tests:
            self._routes["test"] = {"POST": self._end_of_test}

    async def handle(self, http: web.BaseRequest, target: str) -> Reply:
        methods = self._routes.get(target[len(CONTROL) :].partition("?")[0])
        if methods is None:
            return error_reply(http.headers, 404, "no_such_route", f"{CONTROL} has: {', '.join(self._routes)}")
        if http.method not in methods:
            message = f"this route takes {' or '.join(methods)}"
            return error_reply(http.headers, 405, "wrong_method", message, Allow=", ".join(methods))
        return await methods[http.method](http)

    async def _health(self, http: web.BaseRequest) -> Reply:
        return json_reply({**_DONE, "mode": self._dispatcher.mode.name})

    async def _requests(self, http: web.BaseRequest) -> Reply:
        await self._dispatcher.settle(0)  # an answer that is being read may show more to be secret
        return json_reply(self._dispatcher.journal.listing(http.query.get("cassette")))

    async def _reset(self, http: web.BaseRequest) -> Reply:
        await self._dispatcher.settle(0)
        self._dispatcher.rewind()
        return json_reply(_DONE)

    async def _report(self, http: web.BaseRequest) -> Reply:
        await self._dispatcher.settle(_PATIENCE)
        report = await self._make_report(http.query.get("as_if_ended") == "true")
        return json_reply(report.model_dump())

    async def _end_of_test(self, http: web.BaseRequest) -> Reply:
        assert self._dispatcher.tests
        broken = await self._dispatcher.tests.end(http.headers.get(TEST_HEADER, ""), http.query.get("passed") == "true")
        return json_reply({"message": broken})

    async def _fault(self, http: web.BaseRequest) -> Reply:
        """For apps whose headers a test cannot reach."""
        try:
            self._apply_fault(http.method == "POST", await self._fault_fields(http))
        except TapecheckError as error:
            return error_reply(http.headers, 400, "bad_fault", f"tapecheck: {error}")
        return json_reply(_DONE)

    async def _fault_fields(self, http: web.BaseRequest) -> dict[str, str]:
        """From the JSON body or the query."""
        limit = self._dispatcher.context.settings.limits.max_body_bytes
        body = parse_or_none(await HttpPeer(http).read_body(limit) or b"{}")
        if not isinstance(body, dict):
            raise ConfigError(_FAULT_USAGE)
        fields = {name: value for name, value in (dict(http.query) | body).items() if value is not None}
        if fields.keys() - {"fault", "cassette"} or not all(isinstance(value, str) for value in fields.values()):
            raise ConfigError(_FAULT_USAGE)
        return fields

    def _apply_fault(self, is_setting: bool, fields: dict[str, str]) -> None:
        cassette = fields.get("cassette")
        if cassette is not None:
            file_of(cassette := self._dispatcher.context.redactor.name(cassette))
        if self._set_fault is None:
            if is_setting:
                raise only_in_replay(self._dispatcher.mode.name)
        elif is_setting and "fault" not in fields:
            raise ConfigError(_FAULT_USAGE)
        else:
            self._set_fault(fields["fault"] if is_setting else None, cassette)
