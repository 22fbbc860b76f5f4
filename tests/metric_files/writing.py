"""Writes metric files as their writers do."""

import json
import os

OLD = 1_700_000_000


def put(ws, path, text, mode="wb", still=False):
    """With `still`, nobody has written to it for long."""
    file = ws.write(text.encode() if isinstance(text, str) else text, run="", name=path, mode=mode)
    if still:
        os.utime(file, (OLD, OLD))
    return file


def curve(steps, offset=0.0, header="step,loss\n"):
    return header + "".join(f"{step},{offset + 1 / (1 + step)}\n" for step in steps)


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def trainer_state(steps, offset=0.0, last=()):
    history = [{"epoch": step / 10, "loss": offset + 1 / step, "step": step} for step in steps]
    return json.dumps({"global_step": max(steps), "log_history": [*history, *last]}, indent=2) + "\n"


def mlflow_run(ws, folder, metrics, params=None, stage="active"):
    put(ws, f"{folder}/meta.yaml", f"lifecycle_stage: {stage}\nrun_name: bold-cat\nuser_id: someone\n")
    for name, values in metrics.items():
        lines = [f"{OLD * 1000 + 500 * step} {value} {step}\n" for step, value in enumerate(values)]
        put(ws, f"{folder}/metrics/{name}", "".join(lines))
    for name, value in (params or {}).items():
        put(ws, f"{folder}/params/{name}", value)


def points(ws, columns="run, tag, step, value"):
    return ws.rows(f"SELECT {columns} FROM scalars ORDER BY run, tag, step, seq")


def runs(ws):
    return ws.column("SELECT run_name FROM Runs ORDER BY 1")


def messages(ws):
    return ws.column("SELECT message FROM problems ORDER BY byte_offset")
