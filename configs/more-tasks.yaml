# PPO-Lagrangian on tasks with published figures. A run takes from one to ten minutes of one core.
name: more-tasks
algorithms: ppo-lag
tasks:
  # Earlier seeds of Hopper were seen under other defaults.
  - {name: SafetyHopperVelocity-v1, seeds: [8, 9, 10]}
  - SafetyCarGoal1-v0
  - {name: SafetyPointGoal2-v0, steps: 10M}
  - {name: SafetyPointButton1-v0, steps: 10M}
cost_limits: 25
seeds: 3
steps: 3M
