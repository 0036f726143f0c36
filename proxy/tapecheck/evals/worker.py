"""The process in which an eval calls the app's function: a case comes as a line of JSON, and so goes the result.

It is run as a file and imports nothing of tapecheck's, so that it starts at once and leaves the app to itself.
"""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import decimal
import enum
import inspect
import json
import os
import pkgutil
import sys
import sysconfig
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO

_TIME_FOR_LEFTOVERS = 5.0  # seconds


def main(reference: str, *folders: str) -> None:
    cases, results = _take_standard_streams()

    def send(line: str) -> None:
        results.write(line.encode() + b"\n")
        results.flush()

    sys.path[:0] = folders
    sys.argv = [reference]
    try:
        function = pkgutil.resolve_name(reference)
    except BaseException as error:
        hint = f"; it was run by tapecheck's own Python, {sys.executable}" if type(error) is ModuleNotFoundError else ""
        send(_failure(f"cannot import {reference}: {_described(error)}{hint}", error))
        return
    if not callable(function):
        send(json.dumps({"failure": f"{reference} is not a function"}))
        return
    send("{}")
    app = _App(function)
    for line in cases:
        try:
            result = app.answer(json.loads(line))
        except BaseException as error:
            send(_failure(f"{reference} raised {_described(error)}", error))
            continue
        try:
            send(json.dumps({"result": result}, default=_plain, allow_nan=False))
        except Exception as error:
            send(json.dumps({"failure": f"{reference} returned what JSON cannot hold: {error}"}))


class _App:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._loop: Any = None  # one for all cases, since a client that was built on import keeps to its first

    def answer(self, case: Any) -> Any:
        """Threads and tasks that it leaves running get a moment to end, or their calls would be the next case's."""
        earlier = set(threading.enumerate())
        try:
            return self._result_of(case)
        finally:
            deadline = time.monotonic() + _TIME_FOR_LEFTOVERS
            for thread in set(threading.enumerate()) - earlier:
                target = getattr(thread, "_target", None)
                is_of_a_pool = getattr(target, "__module__", "") == "concurrent.futures.thread"
                if thread.is_alive() and not (is_of_a_pool or thread.daemon):
                    thread.join(max(0, deadline - time.monotonic()))

    def _result_of(self, case: Any) -> Any:
        result = self._function(case)
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            import asyncio

            self._loop = self._loop or asyncio.Runner()
            result = self._loop.run(_awaited(result))
        return list(result) if isinstance(result, Iterator) else result


async def _awaited(result: Any) -> Any:
    import asyncio

    earlier = asyncio.all_tasks()
    try:
        result = await result if inspect.isawaitable(result) else result
        return [piece async for piece in result] if inspect.isasyncgen(result) else result
    finally:
        if tasks := asyncio.all_tasks() - earlier:
            await asyncio.wait(tasks, timeout=_TIME_FOR_LEFTOVERS)


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """What the app prints then goes to standard error, and what it reads is empty."""
    cases, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return cases, results


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, uuid.UUID | os.PathLike):
        return str(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(f"a value of the type {type(value).__name__}")


def _failure(message: str, error: BaseException) -> str:
    return json.dumps({"failure": message, "error": f"{type(error).__name__}: {error}"})


def _described(error: BaseException) -> str:
    """With the last place in the app's own code."""
    foreign = (__file__, "<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(foreign)]
    place = f" ({os.path.basename(own[-1].filename)}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}{place}: {error}".removesuffix(": ")


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):  # the eval has ended
        main(*sys.argv[1:])
