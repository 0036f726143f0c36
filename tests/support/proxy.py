"""Runs tapecheck for a test, in the current directory (see the `project` fixture), over real sockets."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from tapecheck.config.load import load_settings
from tapecheck.core.context import Context
from tapecheck.run.background import BackgroundRun
from tapecheck.run.run import run_for
from tests.support.provider import Message, ask

CHAT = "/v1/chat/completions"
TAPECHECK = [sys.executable, "-m", "tapecheck"]
# Without these two powers, a folder's mode holds for root too.
BOUND_BY_MODES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


class Client:
    """Sends exactly what it is given."""

    def __init__(self, url):
        self.url = url
        self.report = None  # once the proxy has stopped

    def open(self, body=None, target=CHAT, method="POST", headers=(), cassette=None):
        """The response with its body unread. A dict is sent as JSON; a POST with no body asks "Hi"."""
        headers = list(headers.items() if isinstance(headers, dict) else headers)
        body = ask() if body is None and method == "POST" else body
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), [("Content-Type", "application/json"), *headers]
        headers += [("X-Tapecheck-Cassette", cassette.encode())] if cassette else []
        headers += [("Content-Length", str(len(body)))] if body is not None else []
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=30)
        has_host = any(name.lower() == "host" for name, _ in headers)
        connection.putrequest(method, target, skip_host=has_host, skip_accept_encoding=True)
        for name, value in headers:
            connection.putheader(name, value)
        connection.endheaders(body)
        response = connection.getresponse()
        connection.sock, socket = None, connection.sock
        if socket:
            socket.close()  # the response keeps it open until it is closed itself
        return response

    def send(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Message(response.getheaders(), response.read(), response.status)

    def get(self, target, **options):
        return self.send(None, target, "GET", **options)

    @property
    def findings(self):
        return [*self.report.findings, *(finding for entry in self.report.interactions for finding in entry.findings)]

    @property
    def rules(self):
        return [finding.rule for finding in self.findings]


@contextlib.contextmanager
def serving(mode, provider=None, *, succeeded=None, scratch=None, **flags):
    """In this process, which is quick. With `succeeded`, it acts as it does around a command that ends so."""
    flags = ({"upstream": provider.url} if provider else {}) | flags
    context = Context(load_settings(None, flags), os.environ)
    background = BackgroundRun(run_for(mode, context, around_command=succeeded is not None, scratch=scratch))
    client = Client(background.run.url)
    client.run, client.loop = background.run, background._loop
    try:
        yield client
    finally:
        client.report = background.stop(succeeded is not False)
    if background.run.error:
        raise background.run.error


def cli(*arguments, env=None, **options):
    """The real command, to its end."""
    command = [*TAPECHECK, *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=180, **options)


def run_printed(output, lead, env=None):
    """Runs in a shell, as a user would, each command that the output has behind these words."""
    commands = [line.partition(lead)[2] for line in output.splitlines() if lead in line]
    assert commands, output
    environment = os.environ | (env or {})
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    for command in commands:
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, encoding="utf-8", timeout=180)
        assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def server(*arguments, env=None, stop=signal.SIGINT, **options):
    """The real command as a server. Afterwards the client has its `code` and `output`."""
    with tempfile.NamedTemporaryFile() as log:
        command = [*TAPECHECK, *map(str, arguments), "--port", "0"]
        process = subprocess.Popen(command, env=os.environ | (env or {}), stdout=log, stderr=log, **options)
        output = Path(log.name)
        try:
            wait_until(lambda: "serving http" in output.read_text() or process.poll() is not None)
            url = re.search(r"serving (\S+)", output.read_text())
            assert url, output.read_text()
            client = Client(url[1])
            client.process = process
            yield client
        finally:
            process.send_signal(stop)
            code = process.wait(60)
        client.code, client.output = code, output.read_text()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def stored(name=None, folder="cassettes"):
    """The interactions of one cassette or of all, as the files hold them."""
    files = [Path(folder, f"{name}.json")] if name else sorted(Path(folder).rglob("*.json"))
    return [call for file in files for call in json.loads(file.read_bytes())["interactions"]]


def everything_in(folder="."):
    """All file names and contents, to search for what must not be there."""
    return b"\n".join(bytes(path) + path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
