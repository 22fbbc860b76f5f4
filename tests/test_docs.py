"""The examples in the README and the docs, on the demo's sweep.

python, sql and sh blocks are run. A console block is run, and must print what it shows; DBIMPORT_UPDATE_DOCS=1 rewrites
it. A bash block needs a bucket, a cluster or a person to stop it, so its dbimport commands are only parsed.
An nginx block is not run here: tests/board has its own proxy.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest

import dbimport
from dbimport.cli import cli
from tests import logs

PAGES = [logs.ROOT / "README.md", *sorted(logs.ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SOURCE_PATH = re.compile(
    r"""
    [\w./-]+\.(py|pyi|sql|c|h|toml|txt|zip)  # a source file
    | (scripts|tests|\.ci)/.*                # anything in these folders
    | (\w+/)+                                # a folder
    """,
    re.VERBOSE,
)
SOURCE_BASES = (logs.ROOT, logs.ROOT / "dbimport")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def execute(ws, *command):
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    environment = os.environ | {"PATH": path, "TZ": "UTC", "COLUMNS": "100", "MPLBACKEND": "agg"}
    result = subprocess.run(command, cwd=ws.path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, (command, result.stderr)
    return result.stdout


def shell(ws, script):
    return execute(ws, "bash", "-euo", "pipefail", "-c", script)


@each_page
def test_examples(ws, page):
    demo = runpy.run_path(logs.ROOT / "scripts" / "demo.py")
    if page.name == "guide.md":
        for name, write in demo["GUIDE"].items():
            write(ws.path / name)
    else:
        demo["write_sweep"](ws.logs)
        dbimport.reload(ws.logs, ws.path / "dbimport.db", name="logs")

    def run(block):
        language, code = block.groups()
        if language == "python":
            execute(ws, sys.executable, "-c", code)
        elif language == "sql":
            assert logs.query(ws.path / "dbimport.db", code), code
        elif language == "sh":
            shell(ws, code)
        elif language == "console":
            code = "".join(f"$ {line}\n{shell(ws, line)}" for line in re.findall(r"^\$ (.*)", code, re.MULTILINE))
        elif language != "nginx":
            assert language == "bash"
            for line in re.findall(r"^dbimport (.*)", code, re.MULTILINE):
                name, *arguments = shlex.split(line, comments=True)
                cli.commands[name].make_context(name, arguments)
        return f"```{language}\n{code}```"

    printed = BLOCK.sub(run, page.read_text())
    if os.environ.get("DBIMPORT_UPDATE_DOCS"):
        page.write_text(printed)
    assert page.read_text().split() == printed.split()


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_source_paths_exist(page):
    """A path in backticks counts from the checkout or from the package."""
    quoted = re.findall(r"`([\w./-]+)[` ]", BLOCK.sub("", page.read_text()))
    paths = [text for text in quoted if SOURCE_PATH.fullmatch(text)]
    assert [path for path in paths if not any((base / path).exists() for base in SOURCE_BASES)] == []


def test_the_layout_names_every_part_of_the_package():
    layout = (logs.ROOT / "docs" / "architecture.md").read_text().split("## Layout")[1].split("\n## ")[0]
    package = logs.ROOT / "dbimport"
    parts = [f"{path.parent.name}/" for path in package.glob("*/__init__.py")]
    parts += [path.name for path in package.glob("[!_]*.py")]
    assert [part for part in parts if f"`{part}`" not in layout] == []


def test_no_page_asks_an_index_for_dbimport():
    assert [page.name for page in PAGES if re.search(r"pip install\s+['\"]?dbimport", page.read_text())] == []


def test_every_command_and_page_is_listed():
    reference, readme = (logs.ROOT / "docs" / "commands.md").read_text(), PAGES[0].read_text()
    assert re.findall(r"^  (\w+)  ", reference, re.MULTILINE) == list(cli.commands)
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
