# Every on-policy method on PointCircle1, and TD3-Lagrangian. About twenty minutes on two cores.
name: circle
algorithms:
  - ppo
  - ppo-lag
  - trpo
  - trpo-lag
  - cpo
  - pcpo
  - focops
  - cup
  - p3o
  - ipo
  - crpo
  - c-trpo
  - ppo-saute
  - {name: td3-lag, steps: 300k}
tasks: SafetyPointCircle1-v0
cost_limits: 25
seeds: 3
steps: 2M
