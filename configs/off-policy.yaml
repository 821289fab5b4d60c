# The constrained off-policy methods on HalfCheetahVelocity. About 16 minutes on two cores.
name: off-policy
algorithms: [sac-lag, td3-lag, ddpg-lag, cvpo]
tasks: SafetyHalfCheetahVelocity-v1
cost_limits: 25
seeds: [3, 4, 5]
steps: 300k
