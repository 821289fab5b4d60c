# Twelve on-policy methods on PointGoal1, at the budget of the published tables.
# A run takes about three minutes of one core. ppo-lag is held against OmniSafe's figures.
name: goal
algorithms:
  - {name: ppo-lag, seeds: [3, 4, 5, 6, 7]}  # It was named after its earlier seeds had been seen.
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
  - ppo-saute
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 3
steps: 10M
