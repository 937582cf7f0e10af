import os
import tempfile

from ingest.files import scratch


def test_the_folder_of_a_killed_process_goes_and_one_in_use_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch.folder() as in_use:
        (abandoned := tmp_path / f"{scratch.PREFIX}x").mkdir()
        (abandoned / "hits.parquet").touch()
        (unrelated := tmp_path / "other").mkdir()
        for path in (in_use, abandoned, unrelated):
            os.utime(path, (0, 0))
        scratch.remove_abandoned()
        assert set(tmp_path.iterdir()) == {in_use, unrelated}
    assert not in_use.exists()
