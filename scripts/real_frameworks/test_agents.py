"""Stable-Baselines3 and its Zoo."""

import subprocess
import sys

import stable_baselines3

RETURN = "rollout/ep_rew_mean"


def agent(logs, seed=0):
    return stable_baselines3.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, seed=seed, tensorboard_log=logs)


def test_learning_on_is_one_curve(project):
    model = agent(str(project.logs))
    model.learn(640)
    model.learn(640, reset_num_timesteps=False)
    assert project.steps(RETURN) == list(range(64, 1281, 64))


def test_a_resume_under_another_name_is_no_seed(project):
    agent(str(project.logs)).learn(640).learn(640, tb_log_name="more", reset_num_timesteps=False)
    agent(str(project.logs), seed=1).learn(1280)
    assert project.imported().table(RETURN).n.tolist() == [2]


def test_the_recipe_for_the_zoo(project):
    for seed in (1, 2):
        arguments = f"--algo ppo --env CartPole-v1 -n 1000 --seed {seed} --eval-freq -1 -f logs/{seed} -tb logs/{seed}"
        subprocess.run([sys.executable, "-m", "rl_zoo3.train", *arguments.split()], cwd=project.path, check=True)
    runs = project.imported(settings="ppo/*/*/*.yml").runs()
    assert runs.seed.tolist() == [1, 2] and runs.n_envs.tolist() == [8, 8]
