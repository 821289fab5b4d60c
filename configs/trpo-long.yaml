# TRPO-Lagrangian for 10M steps, where it is the best method after 3M and behind the published figure.
name: trpo-long
algorithms: trpo-lag
tasks: SafetyAntVelocity-v1
cost_limits: 25
seeds: 3
steps: 10M
