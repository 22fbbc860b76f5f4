"""Finds the runs that went wrong. `engine.findings` is the way in, and each finding has a module."""
