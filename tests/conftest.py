import os
import shutil
from types import SimpleNamespace

import pytest
from django.conf import settings as django_settings
from playwright.sync_api import sync_playwright

from customers import people
from portal.embedded import running
from portal.embedded.postgres import Postgres
from tests.logs import Logs, line, summarise_only
from tests.processes import Installation, needed

PASSWORD = "a password for the tests"
LONG_FIXTURES = {"daybook", "unpacked", "world"}


def pytest_configure(config):
    config.addinivalue_line("markers", "lists(*names): the only lists that `logs` summarises, or 'all'")


def pytest_collection_modifyitems(items):
    """Spread the long tests over the first two thirds of the run.

    Side by side they would starve each other, and one at the very end would leave the other workers idle.
    """
    long = [item for item in items if not LONG_FIXTURES.isdisjoint(item.fixturenames)]
    ordered = [item for item in items if LONG_FIXTURES.isdisjoint(item.fixturenames)]
    for number, item in enumerate(long):
        ordered.insert(number * len(items) * 2 // (3 * len(long)), item)
    items[:] = ordered


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    with running(Postgres(django_settings.DATA_FOLDER)):
        yield


@pytest.fixture
def logs(db, settings, tmp_path, request, monkeypatch):
    if marker := request.node.get_closest_marker("lists"):
        summarise_only(marker.args, monkeypatch)
    settings.DATA_FOLDER = tmp_path / "data"
    settings.DATA_FOLDER.mkdir(mode=0o700, exist_ok=True)
    return Logs(tmp_path / "logs")


@pytest.fixture
def cast(logs):
    """Acme has a.example and b.example, and its teammate sees only the first. The outsider has rival.example."""
    logs.load(
        logs.write(
            "access.log",
            *(line(f"/only-on-{host}", vhost=host) for host in ("a.example", "b.example", "rival.example")),
            line("/only-on-default"),
        )
    )
    return SimpleNamespace(
        staff=people.add_staff("staff@example.com", PASSWORD),
        owner=people.add_member("owner@example.com", PASSWORD, "Acme", ["a.example", "b.example"]).user,
        teammate=people.add_member("teammate@example.com", PASSWORD, "Acme", ["a.example"]).user,
        outsider=people.add_member("outsider@example.com", PASSWORD, "Rival", ["rival.example"]).user,
    )


@pytest.fixture
def daybook(tmp_path):
    """A new installation, driven by the real command."""
    with Installation(tmp_path / "data") as installation:
        yield installation


@pytest.fixture
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium-browser") or needed("chromium")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        yield chromium
        chromium.close()
