# A first leaderboard in a few minutes: PPO breaks the cost limit, PPO-Lagrangian keeps it.
name: quickstart
algorithms:
  - ppo
  # These runs are short, so the multiplier has to move faster than by default.
  - {name: ppo-lag, set: {kp: 1.5, ki: 0.12}}
tasks:
  - {name: SafetyPointCircle1-v0, steps: 1M}
  - {name: SafetyPointGoal1-v0, steps: 2M, set: {num_envs: 16, collect_steps: 16k}}
cost_limits: 25
seeds: 3
