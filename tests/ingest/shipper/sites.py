"""A web server's folders with a shipper, and a stand-in for the portal."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ingest.shipper import wire
from ingest.shipper.command import main


def lines(start, stop, mark="page"):
    line = '192.0.2.{} - - [01/Mar/2026:10:00:00 +0000] "GET /{}/{} HTTP/1.1" 200 512 "-" "curl"\n'
    return "".join(line.format(n % 250, mark, n) for n in range(start, stop)).encode()


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)
    return path


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def received(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


def unordered(data):
    return sorted(data.splitlines(keepends=True))


class Site(ExitStack):
    def __init__(self, folder, program, capsys):
        super().__init__()
        self.folder, self.program, self.capsys = folder, program, capsys
        self.logs, self.out, self.state = folder / "logs", folder / "out", folder / "state"
        self.log = self.logs / "access.log"
        self.logs.mkdir()

    def run(self, *arguments, status=0):
        returned = main(list(map(str, arguments)))
        self.printed = self.capsys.readouterr()
        assert returned == status, self.printed.err
        return self.printed

    def ship(self, *arguments, path=None, to=None, status=0):
        """One run. Returns all that the folder has had so far."""
        self.run("--once", "--state", self.state, "--to", to or self.out, *arguments, path or self.log, status=status)
        return received(self.out)

    def config(self, text, name="web"):
        path = self.folder / f"{name}.toml"
        path.write_text(f'state = "{name}-state"\ninterval = 0.02\n{text}')
        return path

    def start(self, *arguments):
        """The single file, without the project or any installed package."""
        errors = self.enter_context((self.folder / "stderr").open("ab"))
        command = [sys.executable, "-I", "-S", self.program, *map(str, arguments)]
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors))
        self.callback(process.kill)
        return process

    @property
    def errors(self):
        return (self.folder / "stderr").read_text()


class Receiver(ThreadingHTTPServer):
    """`objection` sees each batch first, and may return a status. With `mute`, it stores but doesn't answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.logs, self.held, self.parts, self.requests = {}, {}, [], 0
        self.objection, self.mute = lambda parts: None, False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def data(self):
        return b"".join(list(self.logs.values()))

    def store(self, part):
        key = part.server, part.log
        self.parts.append(part)
        if new := wire.cut_to_new_bytes(part, self.held.get(key, 0)):
            self.logs[key], self.held[key] = self.logs.get(key, b"") + new.data, new.end
        return self.held.get(key, 0)

    def lose(self):
        self.logs, self.held = {}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests += 1
        parts = wire.decode(self.rfile.read(int(self.headers["Content-Length"])))
        known = (self.path, self.headers["Authorization"]) == (wire.PATH, "Bearer dummy-token")
        status = self.server.objection(parts) if known else 401
        answer = {"error": "not now"} if status else {"offsets": [self.server.store(part) for part in parts]}
        if not self.server.mute:
            self.send_response(status or 200)
            self.send_header("Location", self.server.url + wire.PATH)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
