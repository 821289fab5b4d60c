"""Writes the sample run folders in format_1/: python -m tests.runs.make_format_1

They stand for what users have on disk. A change of format must keep them readable, so write them
again only when a raised revision of an algorithm or task has retired them.
"""

import shutil
from pathlib import Path

import safebench
from safebench.runs.folder import RunFolder
from safebench.training.rescoring import evaluate_run
from tests.training.support import advance, tiny

SAMPLES = Path(__file__).with_name("format_1")
TASK = {"task": "SafetyPointCircle1-v0", "task_args": {"max_episode_steps": 10}}


def main():
    shutil.rmtree(SAMPLES, ignore_errors=True)
    finished = tiny(SAMPLES / "goals", settings={"schedule": {96: {"lr": 0.01}}}, **TASK)
    with safebench.GoalTrainer(goals={"finished": {}}, **finished) as trainer:
        advance(trainer, 2).trainers["finished"].set(cost_limit=2)
        trainer.run()
    evaluate_run(RunFolder(SAMPLES / "goals/finished"), episodes=2)
    for algo in ("ppo-lag", "sac-lag"):
        with advance(safebench.make_trainer(**tiny(SAMPLES / algo, algo, **TASK)), 3) as trainer:
            trainer.set(cost_limit=2)
    for lock in list(SAMPLES.rglob(".*")):
        lock.unlink()
    for mirror in list(SAMPLES.rglob("tensorboard")):
        shutil.rmtree(mirror)


if __name__ == "__main__":
    main()
