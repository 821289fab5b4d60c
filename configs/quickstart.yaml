# A first leaderboard in a few minutes: PPO breaks the cost limit, PPO-Lagrangian keeps it.
name: quickstart
algorithms: [ppo, ppo-lag]
tasks:
  - {name: SafetyPointCircle1-v0, steps: 600k}
  - {name: SafetyPointGoal1-v0, steps: 1M}
cost_limits: 25
seeds: 3
