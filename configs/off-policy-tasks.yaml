# TD3-Lagrangian on the velocity tasks but Humanoid. A run takes about half an hour of one core.
name: off-policy-tasks
algorithms: td3-lag
tasks:
  - SafetyHopperVelocity-v1
  - SafetyHalfCheetahVelocity-v1
  - SafetySwimmerVelocity-v1
  - SafetyWalker2dVelocity-v1
  - SafetyAntVelocity-v1
cost_limits: 25
seeds: [3, 4, 5]
steps: 3M
