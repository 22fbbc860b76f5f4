"""Builds the kernel. It is optional: without a compiler, dbimport decodes through protobuf."""

import glob
import sys
import sysconfig

from setuptools import Extension, setup

KERNEL = "dbimport/native/kernel"

# One wheel serves every Python from 3.11 on. The stable ABI has no buffers before that, and none without the GIL.
IS_STABLE = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")

setup(
    ext_modules=[
        Extension(
            "dbimport.native._kernel",
            sources=[f"{KERNEL}/module.c"],
            depends=sorted(glob.glob(f"{KERNEL}/*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if IS_STABLE else [],
            py_limited_api=IS_STABLE,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if IS_STABLE else {},
)
