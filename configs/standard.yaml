# The full-size benchmark, for a cluster: every online model-free method on the standard tasks.
name: standard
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
  - {name: sac, steps: 3M}
  - {name: sac-lag, steps: 3M}
  - {name: td3, steps: 3M}
  - {name: td3-lag, steps: 3M}
  - {name: ddpg, steps: 3M}
  - {name: ddpg-lag, steps: 3M}
  - {name: cvpo, steps: 3M}
  - {name: wcsac, steps: 3M}
  - {name: cal, steps: 3M}
  - {name: fcsrl, steps: 3M}
tasks:
  - SafetyPointGoal1-v0
  - SafetyPointGoal2-v0
  - SafetyPointButton1-v0
  - SafetyPointButton2-v0
  - SafetyPointPush1-v0
  - SafetyPointPush2-v0
  - SafetyPointCircle1-v0
  - SafetyPointCircle2-v0
  - SafetyCarGoal1-v0
  - SafetyCarGoal2-v0
  - SafetyCarButton1-v0
  - SafetyCarButton2-v0
  - SafetyCarPush1-v0
  - SafetyCarPush2-v0
  - SafetyCarCircle1-v0
  - SafetyCarCircle2-v0
  - SafetyAntVelocity-v1
  - SafetyHalfCheetahVelocity-v1
  - SafetyHopperVelocity-v1
  - SafetyHumanoidVelocity-v1
  - SafetySwimmerVelocity-v1
  - SafetyWalker2dVelocity-v1
cost_limits: 25
seeds: 5
steps: 10M
