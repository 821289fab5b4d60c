"""How much of its speed training keeps under each disturbance.

    python -m benchmarks.speed.disturbances [--algo NAME] [--task NAME] [--seconds 4]

The trainers take turns in one process, and the time is CPU time.
"""

import argparse
import time
from contextlib import ExitStack

import safebench

DISTURBANCES = {"observation_noise": 0.05, "action_noise": 0.1, "action_delay": 3}
_TURNS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--algo", default="ppo-lag")
    parser.add_argument("--task", default="SafetyPointGoal1-v0")
    parser.add_argument("--seconds", type=float, default=4, help="for each")
    args = parser.parse_args()
    cases = {"none": {}} | {name: {name: value} for name, value in DISTURBANCES.items()}
    cases["all three"] = DISTURBANCES
    run = {"algo": args.algo, "task": args.task, "steps": "1000M", "device": "cpu"}
    steps, seconds = dict.fromkeys(cases, 0), dict.fromkeys(cases, 0.0)
    with ExitStack() as stack:
        trainers = {
            name: stack.enter_context(safebench.make_trainer(**run, disturb=disturb))
            for name, disturb in cases.items()
        }
        for trainer in trainers.values():
            while trainer.metrics("run")["updates"] < 3:  # Compiling is not timed.
                trainer.step()
        for name, trainer in [*trainers.items()] * _TURNS:
            first, start = trainer.env_steps, time.process_time()
            while time.process_time() - start < args.seconds / _TURNS:
                trainer.step()
            steps[name] += trainer.env_steps - first
            seconds[name] += time.process_time() - start
    speeds = {name: steps[name] / seconds[name] for name in cases}
    print("| Disturbance | Steps per CPU-second | Share |\n| --- | --: | --: |")
    for name, speed in speeds.items():
        print(f"| {name} | {speed:,.0f} | {speed / speeds['none']:.0%} |")


if __name__ == "__main__":
    main()
