# PPO-Lagrangian on tasks with published figures. About half an hour on two cores.
name: more-tasks
algorithms: ppo-lag
tasks:
  - {name: SafetyHopperVelocity-v1, steps: 1M}
  - SafetyCarGoal1-v0
  - SafetyPointGoal2-v0
  - SafetyPointButton1-v0
cost_limits: 25
seeds: [5, 6, 7]  # Earlier seeds of Hopper were seen under other defaults.
steps: 3M
