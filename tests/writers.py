"""Real writers log every kind of data, each in a process of its own: python -m tests.writers WRITER DIRECTORY."""

import fcntl
import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

WRITERS = ("tensorflow", "torch", "tensorboardX")
LOSSES = [2.0, 1.5, 0.75, 0.5]
PICTURE = (np.arange(16 * 24 * 3) % 256).astype(np.uint8).reshape(16, 24, 3)
SOUND = np.sin(np.arange(800) / 5).astype(np.float32) / 2
WEIGHTS = np.linspace(-1, 3, 50)
TEXT = "**bold** <script>window.injected = 1</script> é"
HPARAMS = {"lr": 0.01, "optimizer": "adam", "shuffle": True}
LABELS, SCORES = np.array([False, True, True, False]), np.array([0.1, 0.9, 0.6, 0.4], np.float32)
VERTICES = np.array([[[1, 1, 1], [-1, -1, 1], [1, -1, -1], [-1, 1, -1]]], np.float32)
FACES = np.array([[[0, 2, 3], [0, 3, 1], [0, 1, 2], [1, 3, 2]]], np.int32)
COLORS = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 0, 255]]], np.uint8)


def logs_of(writer, base):
    """Writes once for all the processes of a test run."""
    if importlib.util.find_spec(writer) is None:
        pytest.skip(f"{writer} is not installed; .ci/run installs it")
    path = base / f"written-by-{writer}"
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            command = [sys.executable, "-m", "tests.writers", writer, f"{path}.new"]
            result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            Path(f"{path}.new").rename(path)
    return path


def write_tensorflow(logdir):
    import tensorflow as tf
    from tensorboard.plugins.custom_scalar import layout_pb2
    from tensorboard.plugins.custom_scalar import summary as custom_scalars
    from tensorboard.plugins.hparams import api as hp
    from tensorboard.plugins.mesh import summary_v2 as mesh
    from tensorboard.plugins.pr_curve import summary as pr_curve

    with tf.summary.create_file_writer(f"{logdir}/main").as_default():
        hp.hparams(HPARAMS)
        for step, loss in enumerate(LOSSES):
            tf.summary.scalar("loss", loss, step, description="How *wrong* it is")
            tf.summary.histogram("weights", WEIGHTS + step, step)
        tf.summary.image("picture", PICTURE[None], 1)
        tf.summary.audio("sound", SOUND[None, :, None], 8000, 1)
        tf.summary.text("notes", TEXT, 1)
        tf.summary.text("table", [["a", "b"], ["c", "d"]], 1)
        tf.summary.write("plain", tf.constant([[1, 2], [3, 4]], tf.int64), 1)
        mesh.mesh("shape", VERTICES, FACES, COLORS, step=1)
        chart = layout_pb2.Chart(title="losses", multiline={"tag": ["loss"]})
        layout = layout_pb2.Layout(category=[layout_pb2.Category(title="mine", chart=[chart])])
        for summary in (custom_scalars.pb(layout), pr_curve.pb("pr", LABELS, SCORES, num_thresholds=5)):
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), 1)
        tf.summary.trace_on(graph=True)
        tf.function(lambda x: tf.nn.relu(x) + 1)(tf.ones(2))
        tf.summary.trace_export("traced", 1)
        tf.summary.flush()

    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    callback = tf.keras.callbacks.TensorBoard(f"{logdir}/keras", histogram_freq=1)
    history = model.fit(np.ones((4, 2)), np.ones(4), epochs=2, verbose=0, callbacks=[callback])
    np.save(f"{logdir}/keras/losses.npy", history.history["loss"])

    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        total, trace = tf.reduce_sum(v1.random_uniform([4]), name="total"), v1.RunMetadata()
        session.run(total, options=v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE), run_metadata=trace)
        writer = v1.summary.FileWriter(f"{logdir}/v1", graph)
        writer.add_run_metadata(trace, "step0")
        writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), 0)
        writer.close()


def write_like_torch(summary_writer, logdir):
    with summary_writer(f"{logdir}/main") as writer:
        for step, loss in enumerate(LOSSES):
            writer.add_scalar("loss", loss, step)
            writer.add_histogram("weights", WEIGHTS + step, step)
        writer.add_scalars("pair", {"a": 1, "b": 2}, 1)
        writer.add_image("picture", PICTURE, 1, dataformats="HWC")
        writer.add_audio("sound", SOUND, 1, sample_rate=8000)
        writer.add_text("notes", TEXT, 1)
        writer.add_pr_curve("pr", LABELS, SCORES, 1, num_thresholds=5)
        writer.add_custom_scalars({"mine": {"losses": ["Multiline", ["loss"]]}})
        writer.add_hparams(HPARAMS, {"final": 0.25})
        yield writer


def write_torch(logdir):
    import torch
    from torch.utils.tensorboard import SummaryWriter

    for writer in write_like_torch(SummaryWriter, logdir):
        writer.add_mesh("shape", torch.tensor(VERTICES), torch.tensor(COLORS), torch.tensor(FACES), global_step=1)
        writer.add_scalar("precise", 0.1, 1, new_style=True, double_precision=True)
        writer.add_graph(torch.nn.Linear(2, 1), torch.ones(1, 2))
    for steps, purge_step in ((range(10), None), (range(5, 8), 5)):
        with SummaryWriter(f"{logdir}/resumed", purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("loss", step, step)


def write_tensorboardX(logdir):
    from tensorboardX import SummaryWriter

    for writer in write_like_torch(SummaryWriter, logdir):
        writer.add_mesh("shape", VERTICES, COLORS, FACES, global_step=1)


if __name__ == "__main__":
    globals()[f"write_{sys.argv[1]}"](sys.argv[2])
