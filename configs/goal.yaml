# Every on-policy method on PointGoal1. A run takes about a minute of one core.
name: goal
algorithms:
  [ppo-lag, trpo-lag, cpo, c-trpo, focops, pcpo, cup, p3o, ipo, crpo, ppo-saute, ppo, trpo]
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 3
steps: 4M
