# C-TRPO on a runner. A run takes about five minutes of one core.
name: trust-region
algorithms: c-trpo
tasks: SafetyHalfCheetahVelocity-v1
cost_limits: 25
seeds: 3
steps: 3M
