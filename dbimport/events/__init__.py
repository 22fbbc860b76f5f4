"""Bytes to values. Nothing in this package does I/O."""
