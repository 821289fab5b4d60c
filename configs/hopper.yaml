# TRPO-Lagrangian on Hopper. Seed 8 led to a change of default, so it is not reported.
# A run takes about eight minutes of one core.
name: hopper
algorithms: trpo-lag
tasks: SafetyHopperVelocity-v1
cost_limits: 25
seeds: [9, 10, 11]
steps: 3M
