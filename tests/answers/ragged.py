"""Runs with ragged, repeated and non-finite points, and the same points as pandas has them."""

import math

import pandas as pd
from hypothesis import strategies as st

import dbimport
from tests import logs

values = st.sampled_from([n / 8 for n in range(-40, 41)] + [math.nan, math.nan, math.inf, -math.inf])
gaps = st.integers(0, 30)  # 0 repeats a step
curves = st.lists(st.tuples(gaps, values), min_size=1, max_size=25)
sweeps = st.lists(curves, min_size=1, max_size=8)


def written(folder, sweep, records=lambda number, steps: b""):
    """Even runs have algo a, and odd ones b. Returns the database, and a table of run, algo, step and value."""
    ws = logs.Workspace(folder)
    rows = []
    for number, curve in enumerate(sweep):
        steps = pd.Series([gap for gap, _ in curve]).cumsum().tolist()
        algo = "ab"[number % 2]
        points = [(step, value) for step, (_, value) in zip(steps, curve, strict=True)]
        logged = [logs.scalar(step, value, "y") for step, value in points]
        ws.write(logs.hparams({"algo": algo, "seed": number}), *logged, records(number, steps), run=f"r{number}")
        rows += [(f"r{number}", algo, *point) for point in points]
    ws.reload()
    return dbimport.open(ws.db), pd.DataFrame(rows, columns=["run", "algo", "step", "value"])
