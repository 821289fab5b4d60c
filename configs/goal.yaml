# Every on-policy method on PointGoal1, at the budget of the published tables.
# A run takes about a minute of one core.
name: goal
algorithms:
  - {name: ppo-lag, seeds: [3, 4, 5, 6, 7]}
  - trpo-lag
  - cpo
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
seeds: 5
steps: 10M
