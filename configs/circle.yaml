# Every on-policy method on PointCircle1. About fifteen minutes on two cores.
name: circle
algorithms: [ppo, ppo-lag, trpo, trpo-lag, cpo, pcpo, focops, cup, p3o, ipo, crpo, c-trpo, ppo-saute]
tasks: SafetyPointCircle1-v0
cost_limits: 25
seeds: 3
steps: 2M
