"""Finds event files, follows them, and turns them into batches on producer threads."""
