"""The types of NumPy arrays. An import never loads this, since NumPy is slow to load."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

POINT = np.dtype([("step", np.int64), ("wall_time", np.float64), ("value", np.float64)])
KEYED_POINT = np.dtype([("key", np.uint32), ("record", np.uint32), *POINT.descr])
"""As events.columns.POINT."""
