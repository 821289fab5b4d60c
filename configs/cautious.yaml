# The off-policy methods whose cost critics err high. A run takes three to five minutes of one core.
name: cautious
algorithms: [wcsac, cal]
tasks:
  - {name: SafetyPointGoal1-v0, steps: 2M, seeds: 5}
  - {name: SafetyHalfCheetahVelocity-v1, steps: 300k, seeds: [3, 4, 5]}
cost_limits: 25
seeds: 3
