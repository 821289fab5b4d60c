# Every on-policy method on PointGoal1, at the budget of the published tables. Over an hour on two
# cores.
name: goal
algorithms: [ppo-lag, ppo, trpo-lag, cpo, trpo, pcpo, focops, cup, p3o, ipo, crpo, ppo-saute]
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 3
steps: 10M
