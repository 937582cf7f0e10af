import pytest

from ingest.shipper import trouble
from ingest.shipper.bundle import build_single_file
from tests.ingest.shipper.sites import Receiver, Site


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("download") / "daybook-ship"
    path.write_bytes(build_single_file())
    return path


@pytest.fixture
def site(tmp_path, program, capsys, monkeypatch):
    monkeypatch.delenv("DAYBOOK_TOKEN", raising=False)
    monkeypatch.setattr(trouble, "_said", {})
    with Site(tmp_path, program, capsys) as site:
        yield site


@pytest.fixture
def portal(site, monkeypatch):
    monkeypatch.setenv("DAYBOOK_TOKEN", "dummy-token")
    return site.enter_context(Receiver())
