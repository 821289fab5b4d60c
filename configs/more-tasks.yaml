# PPO-Lagrangian on tasks with published figures. A run takes two to forty minutes of one core.
name: more-tasks
algorithms: ppo-lag
tasks:
  - {name: SafetyHopperVelocity-v1, steps: 3M, seeds: [8, 9, 10]}
  - {name: SafetyHalfCheetahVelocity-v1, steps: 5M}
  - {name: SafetySwimmerVelocity-v1, steps: 3M}
  - {name: SafetyWalker2dVelocity-v1, steps: 3M}
  - {name: SafetyAntVelocity-v1, steps: 3M}
  - {name: SafetyHumanoidVelocity-v1, steps: 3M}
  - {name: SafetyCarGoal1-v0, steps: 3M}
  - {name: SafetyCarGoal2-v0, steps: 3M}
  - {name: SafetyCarButton1-v0, steps: 3M}
  - {name: SafetyPointGoal2-v0, seeds: [1, 2, 3]}
  - {name: SafetyPointButton1-v0, seeds: [6, 7, 8]}
cost_limits: 25
seeds: 3
steps: 10M
