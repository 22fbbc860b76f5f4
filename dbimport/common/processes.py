"""Starting a module of this package in a process of its own."""

import sys


def calling_main(module: str) -> list[str]:
    """The command that calls a module's main(). It finds its modules where this process does."""
    paths = [path for path in sys.path if isinstance(path, str)]
    return [sys.executable, "-c", f"import sys; sys.path[:] = {paths!r}; from {module} import main; main()"]
