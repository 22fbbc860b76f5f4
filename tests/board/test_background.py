"""Database.serve()."""

import json
import subprocess
import sys
import urllib.error

import pytest

import dbimport
from tests import logs


def is_down(url):
    try:
        return not logs.get(url)
    except (urllib.error.URLError, ConnectionError):
        return True


@pytest.fixture
def db(ws):
    for run in "ab":
        ws.write(logs.scalars(range(3)), run=run)
    ws.reload()
    return dbimport.open(ws.db)


def test_it_serves_until_its_block_ends(db, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])
    with db.serve(run="a", port=0) as served:
        assert json.loads(logs.get(f"{served.url}data/runs")[1]) == ["a"]
        assert f'<iframe src="{served.url}"' in served._repr_html_()
        with pytest.raises(dbimport.DbImportError, match="already in use"):
            db.serve(port=int(served.url.rstrip("/").rpartition(":")[2]))
    assert is_down(served.url)


def test_it_ends_with_a_program_that_is_killed(db):
    program = f"import dbimport; print(dbimport.open({db.path!r}).serve(port=0).url, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1, text=True) as process:
        url = process.stdout.readline().strip()
        assert not is_down(url)
        process.kill()
        logs.eventually(lambda: is_down(url))


def test_a_tensorboard_that_cannot_start_says_what_to_install(ws, db):
    program = "import sys; sys.modules['tensorboard.program'] = None; import dbimport.cli; dbimport.cli.main()"
    result = subprocess.run([sys.executable, "-c", program, "serve", "--db", ws.db], capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.endswith("pip install 'tensorboard>=2.21'\n")
