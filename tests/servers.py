"""Real SFTP, S3, SMTP and webhook servers, on loopback, with made-up credentials."""

import email
import email.policy
import getpass
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import boto3
from aiosmtpd.controller import Controller

from tests.processes import background, eventually, free_port, get, needed

SECRET = "made-up-secret-for-the-tests"
SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
HostKey {folder}/other-host
AuthorizedKeysFile {folder}/user.pub
PidFile {folder}/sshd.pid
StrictModes no
UsePAM {pam}
PasswordAuthentication no
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp -R
ForceCommand internal-sftp -R
"""


@contextmanager
def sftp(folder):
    """OpenSSH, read-only. Yields the fields of a source for `folder / "logs"`."""
    (folder / "logs").mkdir(parents=True)
    for name, kind in {"host": "ecdsa", "other-host": "ed25519", "user": "ed25519"}.items():
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    port = free_port()
    (folder / "config").write_text(SSHD.format(port=port, folder=folder, pam="no" if os.geteuid() else "yes"))
    with background(needed("sshd"), "-D", "-f", folder / "config") as server:
        eventually(lambda: (folder / "sshd.pid").exists())
        try:
            yield {
                "location": f"sftp://127.0.0.1:{port}{folder}/logs",
                "user": getpass.getuser(),
                "secret": (folder / "user").read_text(),
                "host_key": (folder / "host.pub").read_text(),
            }
        finally:
            server.terminate()


@contextmanager
def s3():
    """With one bucket, `logs`."""
    endpoint = f"http://127.0.0.1:{(port := free_port())}"
    with background(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port, stderr=subprocess.DEVNULL):
        eventually(lambda: get(endpoint)[0])
        client = boto3.Session("key", SECRET, region_name="us-east-1").client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="logs")
        yield SimpleNamespace(
            put=lambda name, data: client.put_object(Bucket="logs", Key=name, Body=data),
            keys=lambda prefix: [
                each["Key"]
                for page in client.get_paginator("list_objects_v2").paginate(Bucket="logs", Prefix=prefix)
                for each in page.get("Contents", [])
            ],
            url=lambda prefix: f"s3://key:{SECRET}@logs/{prefix}?endpoint={endpoint}",
            fields={"location": "s3://logs", "user": "key", "secret": SECRET, "endpoint": endpoint},
        )


@contextmanager
def cuttable(url):
    """A line to a server on loopback. While it is `cut`, connections break wherever they are."""
    port, is_cut = int(url.rpartition(":")[2]), threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                ends = {self.request: server, server: self.request}
                while not is_cut.is_set():
                    for end in select.select(list(ends), [], [], 0.05)[0]:
                        if not (data := end.recv(1 << 14)):
                            return
                        ends[end].sendall(data)

    @contextmanager
    def cut():
        is_cut.set()
        yield
        is_cut.clear()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as line:
        threading.Thread(target=line.serve_forever, daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{line.server_address[1]}", cut=cut)
        finally:
            is_cut.set()
            line.shutdown()


@contextmanager
def smtp():
    """Yields its address, and the list of the messages that have arrived."""
    messages = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    controller = Controller(Handler(), "127.0.0.1", free_port())
    controller.start()
    try:
        yield f"smtp://127.0.0.1:{controller.port}", messages
    finally:
        controller.stop()


@contextmanager
def webhook():
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", posts
        server.shutdown()
