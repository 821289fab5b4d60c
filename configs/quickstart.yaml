# A first leaderboard in about three minutes: PPO breaks the cost limit, PPO-Lagrangian keeps it.
name: quickstart
algorithms: [ppo, ppo-lag]
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 3
steps: 4M
