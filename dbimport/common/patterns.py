"""Patterns that are compiled at their first use. Compiling them all would add a fifteenth to a command's start."""

import re
from typing import Any, cast


class _Deferred:
    def __init__(self, text: str, flags: int) -> None:
        self._text = text
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        """Called once for each method, which is then an attribute."""
        found = getattr(re.compile(self._text, self._flags), name)
        setattr(self, name, found)
        return found


def deferred(text: str, flags: int = 0) -> re.Pattern[str]:
    """As re.compile, for the pattern's own methods."""
    return cast(re.Pattern[str], _Deferred(text, flags))
