# What safety costs on PointGoal1. With the `goal` suite's runs at limit 25, this is the frontier.
name: frontier
algorithms: ppo-lag
tasks: SafetyPointGoal1-v0
cost_limits: [2, 5, 10, 50]
seeds: [3, 4, 5]
steps: 10M
