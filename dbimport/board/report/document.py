"""Puts a report's contents, styles and modules into one HTML document, which can fetch nothing."""

import base64
import hashlib
import html
import json
import re
from importlib import resources
from typing import Any

_STATIC = resources.files("dbimport.board.runs_tab") / "static"
_ENTRY = "report.js"
_STYLES = ("style.css", "report.css")
_IMPORT = re.compile(r'(?<=from ")\./(\w+\.js)(?=")')


def document(contents: dict[str, Any]) -> str:
    import_map = json.dumps({"imports": _modules()})
    start = f'import "{_ENTRY}";'
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src data: {_allowed(import_map)} {_allowed(start)}"
    data = json.dumps(contents, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(contents["title"])}</title>
<style>{"".join(map(_text, _STYLES))}</style>
<script type="importmap">{import_map}</script>
</head>
<body class="report">
<noscript>This report draws itself with JavaScript. Save it, and open it in a browser.</noscript>
<script type="application/json" id="contents">{data}</script>
<script type="module">{start}</script>
</body>
</html>
"""


def _modules() -> dict[str, str]:
    """All that the entry needs, as URLs. One such cannot import another by a relative path, so they use bare names."""
    urls = {}
    wanted = [_ENTRY]
    while wanted:
        name = wanted.pop()
        if name not in urls:
            source = _text(name)
            wanted += _IMPORT.findall(source)
            encoded = base64.b64encode(_IMPORT.sub(r"\1", source).encode()).decode()
            urls[name] = f"data:text/javascript;base64,{encoded}"
    return urls


def _text(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _allowed(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
