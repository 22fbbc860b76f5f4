"""What real writers leave when TensorBoard is off, held against their own events where they can write both."""

import keras
import mlflow
import pytest
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from stable_baselines3.common import logger

from scripts.real_frameworks import test_agents, test_keras, test_lightning, test_trainer


def assert_alike(project, of_table, of_events, but=()):
    def read(run):
        found = project.imported().scalars(run=run)
        return found[~found.tag.isin(but)]

    table, events = read(of_table), read(of_events)
    assert list(zip(table.tag, table.step, strict=True)) == list(zip(events.tag, events.step, strict=True))
    assert len(table) and table.value.tolist() == pytest.approx(events.value.tolist(), rel=1e-5)


def test_lightnings_table_is_as_its_events(project):
    loggers = [CSVLogger(project.logs, "table", flush_logs_every_n_steps=3), TensorBoardLogger(project.logs, "events")]
    test_lightning.train(project.logs, tests=True, logger=loggers)
    assert_alike(project, "table/*", "events/*", but=["hp_metric"])
    assert project.imported().settings(run="table/*").set_index("name").value["lr"] == 0.01


def test_a_resumed_lightning_job_is_no_seed(project):
    checkpoint = test_lightning.train(project.logs, logger=CSVLogger(project.logs, ""))
    test_lightning.train(project.logs, epochs=8, resume=checkpoint, logger=CSVLogger(project.logs, ""))
    test_lightning.train(project.logs, epochs=8, seed=1, logger=CSVLogger(project.logs, ""))
    assert project.imported().table("val_loss").n.tolist() == [2]


def test_the_trainer_through_a_kill(project):
    project.start(test_trainer.train, name="table", report_to="none", dies_at=55).wait()
    assert project.steps("train/loss") == list(range(2, 41, 2))
    test_trainer.train(project.logs, name="table", report_to="none", resume=True)
    assert project.steps("train/loss") == list(range(2, 101, 2))
    test_trainer.train(project.logs, name="events")
    db = project.imported()
    assert len(db.runs()) == 2 and set(db.scalars(run="table").tag) <= set(db.scalars(run="events/*").tag)


@pytest.mark.parametrize("form", ["csv", "json"])
def test_stable_baselines3(project, form):
    writers = [logger.make_output_format(form, project.logs / "table")]
    writers.append(logger.make_output_format("tensorboard", str(project.logs / "events")))
    model = test_agents.agent(None)
    model.set_logger(logger.Logger(None, writers))
    model.learn(640)
    assert_alike(project, "table", "events", but=["time/iterations", "time/time_elapsed", "train/n_updates"])


def test_keras_appends_to_a_named_file(project):
    project.logs.mkdir()
    callback = keras.callbacks.CSVLogger(project.logs / "history.csv", append=True)
    test_keras.train(project.logs, fits=[(0, 4), (2, 6)], callback=callback)
    assert project.imported(metrics="history.csv").scalars("val_loss").step.tolist() == list(range(6))


def test_mlflow(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    client = mlflow.MlflowClient(project.logs.as_uri())
    for lr in (0.1, 0.2, 0.3):
        run_id = client.create_run("0").info.run_id
        client.log_param(run_id, "optimizer/lr", lr)
        for step in range(3):
            client.log_metric(run_id, "val/loss", lr + step, step=step)
    client.delete_run(run_id)
    ranked = project.imported().runs(min="val/loss")
    assert ranked["optimizer.lr"].tolist() == [0.1, 0.2] and project.steps("val/loss") == [0, 1, 2] * 2
