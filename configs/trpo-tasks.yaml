# TRPO-Lagrangian on the standard tasks but Humanoid. The suite `goal` has it on PointGoal1.
# Seed 8 of Hopper led to a change of default, so it is not reported.
name: trpo-tasks
algorithms: trpo-lag
tasks:
  - SafetyPointGoal2-v0
  - SafetyPointButton1-v0
  - SafetyCarGoal1-v0
  - SafetyCarGoal2-v0
  - SafetyCarButton1-v0
  - {name: SafetyHopperVelocity-v1, seeds: [9, 10, 11]}
  - SafetyHalfCheetahVelocity-v1
  - SafetySwimmerVelocity-v1
  - SafetyWalker2dVelocity-v1
  - SafetyAntVelocity-v1
cost_limits: 25
seeds: 3
steps: 3M
