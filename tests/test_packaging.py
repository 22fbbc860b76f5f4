import os
import re
import shutil
import subprocess
import sys

import pytest

import dbimport
from dbimport.common import extras
from tests import logs

UV_ENVIRONMENT = os.environ | {"UV_NATIVE_TLS": "1"}


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A bare environment, and a copy of the source as a git repository with its sdist and wheel."""
    base = tmp_path_factory.mktemp("packaging")
    source = base / "source"
    shutil.copytree(logs.ROOT / "dbimport", source / "dbimport", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(logs.ROOT / name, source)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"],
    ):
        call("git", *arguments, cwd=source)
    call(sys.executable, "-m", "build", "--installer=uv", "--outdir", base / "dist", source, env=UV_ENVIRONMENT)
    call(sys.executable, "-m", "venv", base / "venv")
    (wheel,) = (base / "dist").glob("*.whl")
    assert sys.version_info < (3, 11) or "-cp311-abi3-" in wheel.name
    call(sys.executable, "-m", "uv", "pip", "install", "--python", base / "venv/bin/python", wheel, env=UV_ENVIRONMENT)
    return base


@pytest.mark.parametrize("how", ["wheel", "sdist", "directory", "git", "no compiler"])
@pytest.mark.matrix(2)
def test_each_way_to_install_gives_a_working_command(ws, built, how):
    what = {
        "wheel": next((built / "dist").glob("*.whl")),
        "directory": built / "source",
        "git": f"git+file://{built}/source",
    }.get(how, next((built / "dist").glob("*.tar.gz")))
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("DBIMPORT", "PYTHON"))}
    compiler = {"CC": "/no/such/compiler"} if how == "no compiler" else {}
    call(
        built / "venv/bin/pip",
        "install",
        "--force-reinstall",
        "--no-deps",
        "--no-cache-dir",
        what,
        env=environment | compiler,
    )

    ws.write(logs.scalar(1), logs.hparams({"a": 1}))
    decoder = "protobuf" if compiler or not shutil.which("gcc") else "kernel"
    for arguments in (["--version"], ["reload", "logs", "--db", ws.db]):
        assert f"decoder: {decoder}" in call(built / "venv/bin/dbimport", *arguments, cwd=ws.path, env=environment)
    assert (ws.steps(), ws.count("hparams")) == ([1], 1)
    assert not list(built.glob("venv/lib/*/site-packages/tensorflow"))


@pytest.mark.parametrize(
    "arguments, extra",
    [
        (["reload", "logs", "--sink", "import-op", "--db", "new.db"], "tensorflow"),
        (["export", "-o", "out.parquet"], "parquet"),
        (["plot"], "plot"),
        (["reload", "s3://bucket/logs", "--db", "new.db"], "s3"),
        (["watch", "gs://bucket/logs", "--db", "new.db"], "gcs"),
        (["reload", "logs", "--db", "new", "--shards", "2", "--dask", "local"], "dask"),
    ],
)
def test_a_missing_extra_is_one_line_and_touches_nothing(ws, built, arguments, extra):
    ws.write(logs.scalar(1))
    dbimport.reload(ws.logs, ws.path / "dbimport.db")
    result = subprocess.run([built / "venv/bin/dbimport", *arguments], cwd=ws.path, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert f"the {extra} extra. Install it with: pip install '{extras.REQUIREMENTS[extra]}'" in result.stderr
    assert [name for name in os.listdir(ws.path) if not name.startswith("dbimport.db")] == ["logs"]


def test_messages_recommend_what_each_extra_installs():
    project = (logs.ROOT / "pyproject.toml").read_text()
    section = project.split("[project.optional-dependencies]")[1].split("\n[")[0]
    declared = dict(re.findall(r'^(\w+) = \["(.*)"\]$', section, re.MULTILINE))
    del declared["all"]
    assert declared == extras.REQUIREMENTS


@pytest.mark.parametrize("version", ["2.15", "2.19"])
def test_it_fits_whatever_an_older_tensorflow_has_installed(tmp_path, version):
    """scripts/beside-tensorflow installs it there with pip, and uses it."""

    def resolve(*arguments, **options):
        uv = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--python-version", "3.11", "--no-annotate"]
        return call(*uv, "--no-header", *arguments, env=UV_ENVIRONMENT, **options)

    (tmp_path / "wanted.txt").write_text(f"tensorflow=={version}.*")
    resolve(tmp_path / "wanted.txt", "--output-file", tmp_path / "pins.txt")
    resolve(
        logs.ROOT / "pyproject.toml", "--constraints", tmp_path / "pins.txt", "--output-file", tmp_path / "ours.txt"
    )
    assert f"tensorboard=={version}." in (tmp_path / "ours.txt").read_text()
