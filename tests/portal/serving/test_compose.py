"""docker-compose.yml, without Docker: the file is validated, and its commands run against real servers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from django.db import connection

from tests.logs import numbered
from tests.processes import CHECKOUT, background, eventually, free_port, needed

PASSWORD = "only-for-this-test"


@pytest.fixture
def services():
    command = [needed("docker-compose"), "-f", CHECKOUT / "docker-compose.yml", "config"]
    env = {"PATH": os.defpath, "DAYBOOK_PASSWORD": PASSWORD}
    return yaml.safe_load(subprocess.run(command, env=env, capture_output=True, check=True).stdout)["services"]


@pytest.fixture
def database_url(transactional_db):
    with connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE compose")
        yield f"postgres://daybook@/compose?host={connection.settings_dict['HOST']}"
        cursor.execute("DROP DATABASE compose WITH (FORCE)")


def test_every_service_has_a_health_check_and_a_volume_and_only_the_web_a_port(services):
    assert set(services) == {"web", "worker", "scheduler", "postgres", "redis"}
    assert all(service["healthcheck"]["test"] and service["volumes"] for service in services.values())
    assert [name for name, service in services.items() if "ports" in service] == ["web"]
    assert "127.0.0.1" in str(services["web"]["ports"])


def test_its_commands_load_logs_and_pass_their_health_checks(services, database_url, daybook, tmp_path):
    (tmp_path / "access.log").write_text(numbered(0, 3))
    port = free_port()
    redis = {**os.environ, **services["redis"]["environment"]}

    def healthy(name):
        return subprocess.run(services[name]["healthcheck"]["test"][1:], env=daybook.env).returncode == 0

    daybook.enter_context(background(*services["redis"]["command"], "--bind", "127.0.0.1", "--port", port))
    daybook.env |= services["worker"]["environment"] | {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "DATABASE_URL": database_url,
        "REDIS_URL": services["worker"]["environment"]["REDIS_URL"].replace("redis:6379", f"127.0.0.1:{port}"),
        "DAYBOOK_LOGS": str(tmp_path / "access.log"),
        "DAYBOOK_PORT": str(free_port()),
    }
    assert "daybook migrate" in daybook.run("token", "a@example.com", status=1).stderr
    for name in ("web", "worker", "scheduler"):
        assert not healthy(name)
        daybook.enter_context(background(*services[name]["command"], env=daybook.env))
        eventually(lambda name=name: healthy(name))
    eventually(lambda: list(daybook.data.glob("detail/*/*")))
    eventually(lambda: daybook.totals()["requests"] == 3)
    assert not (daybook.data / "postgres").exists()
    pinged = [*services["redis"]["healthcheck"]["test"][1:-1], "-p", str(port), "ping"]
    assert subprocess.run(pinged, env=redis).returncode == 0
