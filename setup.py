"""Builds the kernel. It is optional: without a compiler, dbimport decodes through protobuf."""

from setuptools import Extension, setup

KERNEL = "dbimport/events/kernel"

setup(
    ext_modules=[
        Extension(
            "dbimport.events._kernel",
            sources=[f"{KERNEL}/module.c"],
            depends=[f"{KERNEL}/{part}.h" for part in ("buffer", "columns", "crc32c", "feed", "number", "scan")],
            optional=True,
        )
    ]
)
