"""The settings in a file's bytes."""

import json
import posixpath
import re
from typing import Any

from dbimport.settings import limits, literals, references, secrets, trees
from dbimport.settings.model import Settings, SettingsError

_MAY_REFER = re.compile(rb"[$%\\]")  # gin's macros begin with %, and an escape may stand for either


def parse(name: str, data: bytes) -> Settings:
    """The end of `name` gives the format. Any that is not JSON or gin is read as YAML."""
    if len(data) > limits.MAX_BYTES:
        raise SettingsError(limits.TOO_LARGE)
    tree = secrets.left_out(trees.checked_mapping(_tree(name, data)))
    resolved = references.resolved(tree) if _MAY_REFER.search(data) else tree
    if resolved != tree:  # a reference may have put a value under a secret's name, or into a URL
        resolved = secrets.left_out(resolved)
    return trees.flatten(resolved)


def parse_value(name: str, data: bytes) -> Settings:
    """Of a file that holds one setting, as Python prints it."""
    value = literals.parse_logged(data.decode(errors="backslashreplace").rstrip("\r\n"))
    return trees.flatten(secrets.left_out({name: value}))


def _tree(name: str, data: bytes) -> Any:
    """A parser loads only once a file needs it."""
    extension = posixpath.splitext(name)[1].lower()
    if extension == ".json":
        return parse_json(data)
    if extension == ".gin":
        from dbimport.settings import gin_files

        return gin_files.parse(data)
    from dbimport.settings import yaml_entries

    return yaml_entries.parse(data)


def parse_json(data: bytes | str) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise SettingsError(f"it is not valid JSON: {error.msg}", error.lineno) from None
    except UnicodeDecodeError as error:
        raise SettingsError("it is not Unicode text", error.object.count(b"\n", 0, error.start) + 1) from None
    except ValueError:
        raise SettingsError("it has a number with too many digits") from None
    except RecursionError:
        raise SettingsError(limits.TOO_DEEP) from None
