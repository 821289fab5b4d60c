# PPO-Lagrangian on tasks with published figures. A run takes from four to nine minutes of one core.
name: more-tasks
algorithms: ppo-lag
tasks:
  - SafetyCarGoal1-v0
  # Earlier seeds of Hopper were seen under other defaults.
  - {name: SafetyHopperVelocity-v1, seeds: [8, 9, 10]}
  # So were those of these two.
  - {name: SafetyPointGoal2-v0, steps: 10M, seeds: [1, 2, 3]}
  - {name: SafetyPointButton1-v0, steps: 10M, seeds: [6, 7, 8]}
cost_limits: 25
seeds: 3
steps: 3M
