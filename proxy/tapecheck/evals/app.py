"""The app under evaluation, as processes: one that calls a function for case after case, or a command for each."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapecheck.dialects.loose import json_in
from tapecheck.errors import ConfigError, LimitError
from tapecheck.evals.suite import Suite
from tapecheck.model.values import NOTHING
from tapecheck.run.child import find_program
from tapecheck.stdio.process import kill_tree
from tapecheck.wire.exact_json import Json, dumps, loads

_LARGEST_RESULT = 16 << 20
_DEEPEST_RESULT = 64
_LAST_BYTES = 1 << 16  # of standard error; so many that a secret is seen whole
_LAST_LINES = 6
_AN_ERROR = re.compile(r"[\w.]*(Error|Exception)\b")
_TIME_TO_EXIT = 2.0  # seconds
_TOO_LARGE = f"its result is larger than {_LARGEST_RESULT >> 20} MiB"


@dataclass(frozen=True, slots=True, repr=False)
class Ending:
    """How a case ended for the app. Nothing in it is redacted yet."""

    result: Json = NOTHING
    failure: str = ""  # why there is no result
    error: str = ""  # the app's own words in that, without the names of its files


class FunctionApp:
    def __init__(self, suite: Suite, environment: Mapping[str, str]) -> None:
        self._reference = str(suite.settings.function)
        own, current = suite.file.resolve().parent, Path.cwd().resolve()
        between = [folder for folder in own.parents if folder.is_relative_to(current)]
        folders = dict.fromkeys(map(str, [own, *between, current]))
        # -P keeps the worker's own folder off the app's import path.
        self._command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), self._reference, *folders]
        self._environment = environment
        self._process: _Process | None = None

    @property
    def is_ready(self) -> bool:
        return self._process is not None

    async def start(self) -> Ending:
        self._process = await _Process.start(self._command, self._environment)
        ending = await self._next_message(self._process)
        if ending.failure:
            await self.kill()
        return ending

    async def answer(self, case: Json) -> Ending:
        assert self._process
        self._process.stdin.write(dumps(case) + b"\n")
        ending = await self._next_message(self._process)
        # A function has types of its own, so only an object or an array in a text is taken for JSON.
        parsed = json_in(ending.result) if isinstance(ending.result, str) else None
        return ending if parsed is None else Ending(parsed)

    async def close(self) -> None:
        """Gives the app the time to run its exit handlers."""
        if self._process:
            self._process.stdin.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.exit_code(), _TIME_TO_EXIT)
        await self.kill()

    async def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.kill()

    async def _next_message(self, process: _Process) -> Ending:
        try:
            line = await process.stdout.readline()
        except ValueError:
            await self.kill()
            return Ending(failure=f"{self._reference}: {_TOO_LARGE}")
        if not line.endswith(b"\n"):
            await self.close()
            return await process.bad_ending(f"the process of {self._reference}")
        try:
            message = loads(line.decode(), _DEEPEST_RESULT)
        except (ValueError, LimitError) as error:
            return Ending(failure=f"the result of {self._reference} cannot be read: {error}")
        return Ending(message.get("result", NOTHING), message.get("failure", ""), message.get("error", ""))


class CommandApp:
    is_ready = True

    def __init__(self, suite: Suite, environment: Mapping[str, str]) -> None:
        """Raises ConfigError if there is no such program."""
        words = suite.settings.command or []
        # A file beside the suite is found wherever the eval is started from.
        command = [str(file.absolute()) if os.path.isfile(file := suite.file.parent / word) else word for word in words]
        self._command = [find_program(command, environment), *command[1:]]
        self._environment = environment
        self._process: _Process | None = None

    async def start(self) -> Ending:
        return Ending()

    async def answer(self, case: Json) -> Ending:
        process = self._process = await _Process.start(self._command, self._environment)
        try:
            process.stdin.write(dumps(case) + b"\n")
            process.stdin.close()
            printed = bytearray()
            while chunk := await process.stdout.read(1 << 16):
                printed += chunk
                if len(printed) > _LARGEST_RESULT:
                    return Ending(failure=f"the command was stopped: {_TOO_LARGE}")
            if await process.exit_code():
                return await process.bad_ending("the command")
        finally:
            await self.kill()
        try:
            text = printed.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
        except UnicodeError:
            return Ending(failure="the command printed what is not UTF-8 text")
        try:
            return Ending(loads(text, _DEEPEST_RESULT))
        except LimitError as error:
            return Ending(failure=f"the command's result cannot be read: {error}")
        except ValueError:
            return Ending(text)

    async def close(self) -> None:
        await self.kill()

    async def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            await process.kill()


def app_of(suite: Suite, environment: Mapping[str, str]) -> FunctionApp | CommandApp:
    return FunctionApp(suite, environment) if suite.settings.function else CommandApp(suite, environment)


class _Process(asyncio.subprocess.SubprocessStreamProtocol):
    """It has a process group of its own, so that ending it ends all that it has started."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    def __init__(self) -> None:
        super().__init__(_LARGEST_RESULT, asyncio.get_running_loop())
        self._child: asyncio.SubprocessTransport
        self._has_exited = asyncio.Event()
        self._has_said_all = asyncio.Event()
        self._complaints = b""

    @classmethod
    async def start(cls, command: Sequence[str], environment: Mapping[str, str]) -> _Process:
        group = None if sys.platform == "win32" else 0
        try:
            child, process = await asyncio.get_running_loop().subprocess_exec(
                cls, *command, env=environment, process_group=group
            )
        except OSError as error:
            raise ConfigError(f"cannot run {command[0]}: {error.strerror}") from None
        process._child = child
        return process

    async def exit_code(self) -> int:
        await self._has_exited.wait()
        return self._child.get_returncode() or 0

    async def bad_ending(self, name: str) -> Ending:
        code = await self.exit_code()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._has_said_all.wait(), _TIME_TO_EXIT)
        lines = [line.strip() for line in self._complaints.decode(errors="replace").splitlines()]
        # Node ends with a stack and its version, and says what went wrong before that.
        telling = [line for line in lines if line and not line.startswith(("at ", "Node.js v"))]
        cause_first = sorted(telling[-_LAST_LINES:], key=lambda line: not _AN_ERROR.match(line))  # a terminal cuts it
        how = f"{name} exited with {code}" if code >= 0 else f"{name} was ended by signal {-code}"
        failure = ": ".join(filter(None, (how, " | ".join(cause_first))))
        return Ending(failure=failure, error="\n".join([*filter(_AN_ERROR.match, cause_first)] or cause_first))

    async def kill(self) -> None:
        if sys.platform != "win32" or not self._has_exited.is_set():  # there, its id may be another's by now
            kill_tree(self._child.get_pid())
        await self._has_exited.wait()
        self._child.close()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd == 2 and isinstance(data, bytes):
            self._complaints = (self._complaints + data)[-_LAST_BYTES:]
        else:
            super().pipe_data_received(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd == 2:
            self._has_said_all.set()

    def process_exited(self) -> None:
        super().process_exited()
        self._has_exited.set()
