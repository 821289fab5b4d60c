# PPO-Lagrangian on tasks with published figures. A run takes two to six minutes of one core.
name: more-tasks
algorithms: ppo-lag
tasks:
  - {name: SafetyHopperVelocity-v1, steps: 3M}
  - {name: SafetyCarGoal1-v0, steps: 3M}
  - SafetyPointGoal2-v0
  - SafetyPointButton1-v0
cost_limits: 25
seeds: 3
steps: 6M
