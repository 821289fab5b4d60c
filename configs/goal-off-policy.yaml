# The off-policy methods on PointGoal1. The suite `cautious` has wcsac and cal at the same budget.
# A run takes two to five minutes of one core.
name: goal-off-policy
algorithms: [sac-lag, td3-lag, ddpg-lag, cvpo, fcsrl, sac, td3, ddpg]
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 5
steps: 2M
