"""`tapecheck mcp`: hands each line of the client's and the server's to the run, and writes the lines that it sends."""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from tapecheck.errors import ConfigError
from tapecheck.stdio import link
from tapecheck.stdio.process import ServerProcess, in_background, pass_lines, program_of

_PATIENCE = 30.0  # seconds for a run to answer
_STOPPING = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def wrap(name: str, command: Sequence[str], cassette: str | None) -> NoReturn:
    for registration in link.registrations_of_ancestors():
        if connection := _connection_to(registration):
            hello = {"name": name, "cassette": cassette, "command": command, "environment": dict(os.environ)}
            sys.exit(Wrapper(connection, command).run(json.dumps(hello).encode()))
    _become(command)


def _connection_to(registration: link.Registration) -> socket.socket | None:
    """None if that run is no more. One that is there and silent must not send a replay live."""
    connection = socket.socket()
    connection.settimeout(_PATIENCE)
    try:
        connection.connect((link.HOST, registration.port))
        connection.sendall(registration.wrappers_proof)
        with connection.makefile("rb") as reader:
            proof = reader.read(link.PROOF_BYTES)
    except TimeoutError:
        raise ConfigError("the tapecheck run that this server belongs to does not answer") from None
    except OSError:
        proof = b""
    if not proof or not hmac.compare_digest(proof, registration.runs_proof):
        connection.close()
        return None
    connection.settimeout(None)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _become(command: Sequence[str]) -> NoReturn:
    try:
        program = program_of(command)
        if sys.platform == "win32":  # where `exec` would end this process, and the client take the server for gone
            signal.signal(signal.SIGINT, lambda *_: None)
            sys.exit(subprocess.call([program, *command[1:]]))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the server would inherit that
            signal.signal(number, signal.SIG_DFL)
        os.execv(program, list(command))
    except OSError as error:
        raise ConfigError(f"cannot run {command[0]}: {error.strerror}") from None


class Wrapper:
    def __init__(self, connection: socket.socket, command: Sequence[str]) -> None:
        self._connection = connection
        self._command = command
        self._sending = threading.Lock()
        self._longest = 0
        self._server: ServerProcess | None = None
        self._has_failed = False

    def run(self, hello: bytes) -> int:
        """Until the run closes the connection. Returns the exit code."""
        for number in _STOPPING:
            signal.signal(number, lambda got, _: sys.exit(128 + got))
        self._send(link.HELLO, hello)
        try:
            with contextlib.suppress(OSError), self._connection.makefile("rb") as frames:
                while len(head := frames.read(link.HEAD.size)) == link.HEAD.size:
                    kind, length = link.HEAD.unpack(head)
                    self._take(kind, frames.read(length))
        finally:
            for number in _STOPPING:
                signal.signal(number, signal.SIG_IGN)
            self._send(link.END_OF_INPUT, b"")  # or the run would take the end of the server for a crash
            code = self._server.stop() if self._server else int(self._has_failed)
        return code

    def _take(self, kind: bytes, content: bytes) -> None:
        if kind == link.HELLO:
            self._longest = int(content)
            in_background(self._read_client)
        elif kind == link.CLIENT:
            _write(1, content)
        elif kind == link.LOG:
            with contextlib.suppress(OSError):
                _write(2, content)
        elif kind == link.SERVER and (server := self._started_server()):
            server.write(content)
        elif kind == link.END_OF_INPUT and self._server:
            self._server.write(b"")

    def _started_server(self) -> ServerProcess | None:
        if self._server is None and not self._has_failed:
            try:
                self._server = ServerProcess(self._command, self._longest, self._send)
            except OSError as error:
                self._has_failed = True
                self._send(link.NOT_STARTED, os.fsencode(f"cannot run {self._command[0]}: {error.strerror}"))
        return self._server

    def _read_client(self) -> None:
        # Not sys.stdin, whose lock this thread would still hold when Python shuts down.
        with contextlib.suppress(OSError), open(0, "rb", closefd=False) as source:
            pass_lines(source, link.CLIENT, self._longest, self._send)
        self._send(link.END_OF_INPUT, b"")

    def _send(self, kind: bytes, content: bytes) -> None:
        with self._sending, contextlib.suppress(OSError):  # the main thread notices that the run is gone
            self._connection.sendall(link.frame(kind, content))


def _write(descriptor: int, content: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as target:
        target.write(content)
