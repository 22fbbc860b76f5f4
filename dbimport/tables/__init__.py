"""Answers that have rows: points, rankings, results over seeds, differences and listings."""
