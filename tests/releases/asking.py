"""Sending requests to an installation's portal, without a web server.

This file runs inside `daybook shell`, of a release or of this checkout, so it uses only Django and public addresses.
It reads a list of requests from the file that REQUESTS names, and prints each one's answer by its name, as JSON.
"""

import json
import os
from pathlib import Path

from django.test import Client


def send(request):
    client = Client(headers={"Host": "localhost"})
    if "login" in request:
        client.post("/login", request["login"])
    headers = {}
    if "token" in request:
        headers["Authorization"] = f"Bearer {request['token']}"
    if "body" in request:
        body = bytes.fromhex(request["body"])
        return client.post(request["url"], body, content_type="application/octet-stream", headers=headers)
    return client.get(request["url"], headers=headers)


def read_answer(response):
    """Return the status, and the body if it is data. The wording of pages and refusals is free to change."""
    answer = {"http_status": response.status_code}
    kind = response.get("Content-Type", "")
    if response.status_code != 200 or kind.startswith("text/html"):
        return answer
    text = response.getvalue().decode()
    if kind.startswith("application/json"):
        answer["json"] = json.loads(text)
    else:
        answer["lines"] = sorted(text.splitlines())  # the lines of several logs come in no promised order
    return answer


requests = json.loads(Path(os.environ["REQUESTS"]).read_text())
print(json.dumps({request["name"]: read_answer(send(request)) for request in requests}))
