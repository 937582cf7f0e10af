"""The intake as a real server, fed by the manual's recipes."""

import http.client
import re
import ssl
import subprocess

from ingest.shipper import wire
from tests.logs import line, numbered
from tests.processes import CHECKOUT, background, eventually, free_port, get, needed


def recipe(language, **replacements):
    text = re.search(f"```{language}\n(.*?)```", (CHECKOUT / "docs/intake.md").read_text(), re.DOTALL)[1]
    return re.sub("|".join(map(re.escape, replacements)), lambda found: str(replacements[found[0]]), text)


def test_rsyslog_waits_for_the_portal_and_sends_each_line(daybook, tmp_path):
    port, log, script, header = free_port(), tmp_path / "access.log", tmp_path / "post", tmp_path / "header"
    daybook.env["DAYBOOK_INTAKE_PORT"] = str(port)
    header.write_text(f"Authorization: Bearer {daybook.run('token', '--server', 'web1').stdout}")
    places = {
        "https://portal.example.com": f"http://127.0.0.1:{port}",
        "/var/log/nginx/access.log": log,
        "/var/spool/rsyslog": tmp_path,
        "/usr/local/bin/daybook-post": script,
        "/etc/daybook-header": header,
    }
    script.write_text(recipe("bash", **places))
    script.chmod(0o700)
    (tmp_path / "rsyslog.conf").write_text(recipe("rsyslog", **places))
    log.write_text(numbered(0, 300) + line("/twice") * 2)
    with background(needed("rsyslogd"), "-n", "-iNONE", "-f", tmp_path / "rsyslog.conf") as rsyslog:
        portal = daybook.up()
        token = daybook.run("token", portal.logins["Staff"][0]).stdout.strip()
        eventually(lambda: portal.requests(token) == 302)
        with log.open("a") as file:
            file.write(numbered(300, 310))
        eventually(lambda: portal.requests(token) == 312)
        rsyslog.terminate()
    assert get(f"http://127.0.0.1:{port}/login")[0] == 404
    assert get(f"{portal.url}/intake/v1/daybook-ship")[0] == 404


def test_https_with_chunked_and_cut_off_bodies(daybook, tmp_path):
    port, pem = free_port(), tmp_path / "intake.pem"
    make = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([needed("openssl"), *make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    daybook.env |= {"DAYBOOK_INTAKE_PORT": str(port), "DAYBOOK_INTAKE_CERT": str(pem)}
    headers = {"Authorization": f"Bearer {daybook.run('token', '--server', 'web1').stdout.strip()}"}
    daybook.start("intake")

    def post(body, label, *, whole=True, **more):
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=ssl.create_default_context(cafile=pem))
        try:
            connection.request("POST", f"/intake/v1/lines?load={label}", body, headers | more)
            return connection.getresponse().status if whole else None
        except OSError:
            return None
        finally:
            connection.close()

    assert eventually(lambda: post(iter([line("/1").encode(), line("/2").encode()]), "chunked")) == 200
    post(line("/3"), "cut", whole=False, **{"Content-Length": "9999"})
    post(b"%x\r\n%s\r\n" % (len(line()), line().encode()), "cut-too", whole=False, **{"Transfer-Encoding": "chunked"})
    assert post(iter([b"\n" * (wire.MAX_PACKED + 1)]), "large") in (413, None)
    daybook.run("run", "collect", "summarise")
    assert daybook.totals()["requests"] == 2
