# Every on-policy method on PointGoal1, at the budget of the published tables.
# A run takes one to two minutes of one core.
name: goal
algorithms:
  - {name: ppo-lag, seeds: [3, 4, 5, 6, 7]}
  - {name: trpo-lag, seeds: 5}
  - {name: cpo, seeds: 5}
  - ppo
  - trpo
  - pcpo
  - focops
  - cup
  - p3o
  - ipo
  - crpo
  - c-trpo
  - ppo-saute
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 3
steps: 10M
