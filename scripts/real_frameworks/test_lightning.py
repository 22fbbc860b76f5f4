import time
from pathlib import Path

import lightning
import torch
import torch.utils.tensorboard
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import TensorBoardLogger

from scripts.real_frameworks.conftest import die

BATCHES = 10


class Model(lightning.LightningModule):
    def __init__(self, lr, seed, max_epochs, patience, dies_at=None):
        super().__init__()
        self.save_hyperparameters(ignore="dies_at")
        self.dies_at = dies_at
        self.layer = torch.nn.Linear(2, 1)

    def loss(self, batch):
        return (self.layer(batch)[:, 0] - batch.sum(1)).pow(2).mean()

    def training_step(self, batch):
        if self.global_step == self.dies_at:
            self.logger.experiment.flush()
            die()
        self.log("train_loss", self.loss(batch))
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch))

    def test_step(self, batch):
        self.log("test_loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


def train(logs, lr=0.01, seed=0, epochs=4, version=None, resume=None, tests=False, patience=None, dies_at=None, **more):
    lightning.seed_everything(seed)
    data = torch.utils.data.DataLoader(torch.randn(4 * BATCHES, 2), batch_size=4)
    model = Model(lr, seed, epochs, patience, dies_at)
    trainer = lightning.Trainer(
        **{"logger": TensorBoardLogger(logs, "", version)} | more,
        max_epochs=epochs,
        log_every_n_steps=1,
        enable_progress_bar=False,
        callbacks=[EarlyStopping("val_loss", patience=patience)] if patience else [],
    )
    trainer.fit(model, data, data, ckpt_path=resume)
    if tests:
        trainer.test(model, data)
    return trainer.checkpoint_callback.best_model_path


def rank(logs, number, begins):
    """As a script does that makes a writer on every rank."""
    writer = torch.utils.tensorboard.SummaryWriter(logs)
    (Path(begins) / str(number)).touch()
    while len(list(Path(begins).glob("[01]"))) < 2:
        time.sleep(0.01)
    for step in range(50):
        writer.add_scalar("loss", 1.0 + 2 * number, step)
        time.sleep(0.02)
    writer.close()


def test_a_search_that_shares_a_version(project):
    for lr in (0.001, 0.05, 0.0001):
        train(project.logs, lr, version=0)
    ranked = project.imported().runs(min="val_loss")
    assert list(zip(ranked.run, ranked.lr, strict=True))[:2] == [("version_0@2", 0.05), ("version_0@1", 0.001)]


def test_a_resume_is_no_seed(project):
    train(project.logs, epochs=8, resume=train(project.logs))
    train(project.logs, seed=1, epochs=8)
    assert project.imported().table("val_loss").n.tolist() == [2]


def test_a_rerun_does_not_inherit_the_test_score(project):
    train(project.logs, version=0, tests=True)
    assert project.steps("test_loss") == [40]
    train(project.logs, version=0)
    assert "test_loss" not in set(project.imported().scalars().tag)
    assert project.steps("train_loss") == list(range(40))


def test_two_ranks(project):
    ranks = [project.start(rank, number=number, begins=str(project.path)) for number in range(2)]
    assert [each.wait() for each in ranks] == [0, 0]
    db = project.imported()
    assert db.table("loss").n.tolist() == [0]
    assert db.table("loss", repeats="mean")["mean"].tolist() == [2]


def test_a_kill_is_a_stall_and_early_stopping_is_not(project):
    train(project.logs, lr=0.0, epochs=30, patience=3, version="stopped")
    project.start(train, epochs=30, dies_at=55, version="killed").wait()
    assert project.stalled() == ["killed"]
