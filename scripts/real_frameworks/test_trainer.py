"""HF Trainer."""

import os

import torch
import transformers

from scripts.real_frameworks.conftest import die


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def forward(self, x, labels):
        return {"loss": (self.layer(x)[:, 0] - labels).pow(2).mean()}


class Death(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == self.step:
            die()


def train(logs, lr=0.01, seed=0, name="job", resume=False, dies_at=None, patience=None, report_to="tensorboard"):
    transformers.set_seed(seed)
    data = [{"x": x, "labels": x.sum()} for x in torch.randn(32, 2)]
    arguments = transformers.TrainingArguments(
        os.path.join(logs, name),
        learning_rate=lr,
        seed=seed,
        max_steps=100,
        logging_steps=2,
        eval_strategy="steps",
        eval_steps=10,
        save_steps=20,
        metric_for_best_model="loss",
        report_to=report_to,
        disable_tqdm=True,
        use_cpu=True,
    )
    callbacks = [Death(dies_at), *([transformers.EarlyStoppingCallback(patience)] if patience else [])]
    trainer = transformers.Trainer(Model(), arguments, train_dataset=data, eval_dataset=data, callbacks=callbacks)
    trainer.train(resume_from_checkpoint=resume)


def test_a_search_in_one_output_folder(project):
    for lr in (0.001, 0.05, 0.0001):
        train(project.logs, lr)
    assert project.imported().runs(min="eval/loss").learning_rate.tolist() == [0.05, 0.001, 0.0001]


def test_a_kill_is_a_stall_until_it_is_resumed_and_then_counts_once(project):
    project.start(train, dies_at=55).wait()
    assert len(project.stalled()) == 1
    train(project.logs, resume=True)
    train(project.logs, seed=1, name="other")
    assert project.imported().table("eval/loss").n.tolist() == [2]
    assert project.stalled() == []


def test_early_stopping_is_no_stall(project):
    train(project.logs, lr=0.0, patience=3)
    assert project.steps("eval/loss")[-1] < 60
    assert project.stalled() == []
