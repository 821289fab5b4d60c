# TRPO-Lagrangian on Hopper, with the seeds of `more-tasks`. A run takes about 15 minutes of one core.
name: hopper
algorithms: trpo-lag
tasks: SafetyHopperVelocity-v1
cost_limits: 25
seeds: [8, 9, 10]
steps: 6M
