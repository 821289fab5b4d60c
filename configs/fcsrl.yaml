# FCSRL on PointGoal1, with the budget of the suite `cautious`.
name: fcsrl
algorithms: fcsrl
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 3
steps: 2M
