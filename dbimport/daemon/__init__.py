"""Keeps a database current: the loop, its signals and its metrics."""
