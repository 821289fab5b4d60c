"""Two goals in one arena: circle anticlockwise, and clockwise under a tighter cost limit.

python examples/circle_both_ways.py runs/both-ways [STEPS]
"""

import sys

import safebench


def main(out: str, steps: str = "1M") -> None:
    goals = {"anticlockwise": {}, "clockwise": {"clockwise": True, "cost_limit": 10}}
    with safebench.GoalTrainer(
        algo="ppo-lag", task="SafetyPointCircle1-v0", goals=goals, steps=steps, out=out
    ) as trainer:
        result = trainer.run()
    for name, goal in result.goals.items():
        cost = f"cost {goal.cost[0]:.1f} (limit {goal.cost_limit[0]:g})"
        print(f"{name}: reward {goal.reward:.1f}, {cost}: {goal.verdict}")
    print(f"both: {result.verdict}")


if __name__ == "__main__":
    main(*sys.argv[1:])
