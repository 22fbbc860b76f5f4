"""Loads optional dependencies on first use."""

import importlib
import importlib.util
from typing import Any

from dbimport.errors import MissingExtraError

REQUIREMENTS = {
    "tensorflow": "tensorflow>=2.15",
    "pandas": "pandas>=2.0",
    "parquet": "pyarrow>=14",
    "plot": "matplotlib>=3.7",
    "s3": "s3fs>=2024.6",
    "gcs": "gcsfs>=2024.6",
    "dask": "distributed>=2024.2",
}
"""What each extra of pyproject.toml installs. Messages name these, because no package index holds dbimport itself."""


def check(module: str, extra: str) -> None:
    """Raises MissingExtraError unless `module` is installed, without loading it."""
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        raise MissingExtraError(
            f"This needs {module}, from the {extra} extra. Install it with: pip install '{REQUIREMENTS[extra]}'"
        )


def require(module: str, extra: str) -> Any:
    check(module, extra)
    return importlib.import_module(module)
