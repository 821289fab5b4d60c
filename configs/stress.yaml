# The policies of the manual's stress study, beside those of td3-frontier in every-limit.
name: stress
algorithms: [ppo-lag, trpo-lag]
tasks: SafetyPointGoal1-v0
seeds: 3
steps: 8M
