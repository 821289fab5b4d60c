# TD3-Lagrangian on five velocity tasks, with the budget of OmniSafe's off-policy rows.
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
steps: 1M
