# The policies of the manual's stress study.
name: stress
algorithms: [ppo-lag, trpo-lag, focops]
tasks: SafetyPointGoal1-v0
seeds: 3
steps: 8M
