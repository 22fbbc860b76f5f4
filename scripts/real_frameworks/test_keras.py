import os

import keras
import numpy as np


def train(logs, name="job", seed=0, lr=0.01, fits=((0, 4),), callback=None):
    keras.utils.set_random_seed(seed)
    x = np.random.randn(32, 2)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(lr), "mse")
    for first, last in fits:
        model.fit(
            x,
            x.sum(1),
            batch_size=8,
            initial_epoch=first,
            epochs=last,
            validation_split=0.25,
            callbacks=[callback or keras.callbacks.TensorBoard(os.path.join(logs, name), update_freq=1)],
            verbose=0,
        )


def test_a_second_fit_hides_nothing(project):
    train(project.logs, fits=[(0, 4), (4, 8)])
    db = project.imported()
    assert db.sql("SELECT count(*) AS n FROM all_scalars WHERE orphaned").n.tolist() == [0]
    assert db.scalars("epoch_loss", run="job/train").step.tolist() == list(range(8))


def test_a_rerun_shows_the_last_attempt(project):
    train(project.logs, fits=[(0, 6)])
    train(project.logs)
    assert project.steps("epoch_loss") == [0, 1, 2, 3] * 2


def test_phases_are_no_seeds(project):
    for seed in range(3):
        train(project.logs, f"seed{seed}", seed)
    assert project.imported().table("epoch_loss").n.tolist() == [3, 3]
