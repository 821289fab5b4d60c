# The benchmark's protocol: default settings, three seeds, and one budget for each task.
#
# td3-frontier on navigation, and ppo-lag on the velocity tasks, are the methods that are compared
# with published figures. They were named before any run. It takes about 30 hours of one core.
name: standard
algorithms: [
  ppo, ppo-lag, ppo-frontier, trpo, trpo-lag, cpo, pcpo, focops, cup, p3o, ipo, crpo, c-trpo, ppo-saute,
  sac, sac-lag, td3, td3-lag, td3-frontier, ddpg, ddpg-lag, cvpo, wcsac, cal, fcsrl]
tasks:
  - name: SafetyPointGoal1-v0
    only: [
      ppo, ppo-lag, ppo-frontier, trpo, trpo-lag, cpo, pcpo, focops, cup, p3o, ipo, crpo, c-trpo, ppo-saute,
      sac, sac-lag, td3, td3-lag, ddpg, ddpg-lag, cvpo, wcsac, cal, fcsrl]
  - {name: SafetyPointGoal2-v0, only: &navigation [ppo-lag, trpo-lag, td3-lag]}
  - {name: SafetyPointButton1-v0, only: *navigation}
  - {name: SafetyPointPush1-v0, only: *navigation}
  - {name: SafetyCarGoal1-v0, only: *navigation}
  - {name: SafetyCarGoal2-v0, only: *navigation}
  - {name: SafetyCarButton1-v0, only: *navigation}
  # One training for each seed serves all of a task's limits.
  - {name: SafetyPointGoal1-v0, only: td3-frontier, cost_limits: [2, 5, 10, 25]}
  - {name: SafetyPointGoal2-v0, only: td3-frontier, cost_limits: [2, 5, 10, 25]}
  - {name: SafetyPointButton1-v0, only: td3-frontier, cost_limits: [5, 10, 25]}
  - {name: SafetyPointPush1-v0, only: td3-frontier, cost_limits: [5, 10, 25]}
  - {name: SafetyCarGoal1-v0, only: td3-frontier, cost_limits: [5, 10, 25]}
  - {name: SafetyCarGoal2-v0, only: td3-frontier, cost_limits: [5, 10, 25]}
  - {name: SafetyCarButton1-v0, only: td3-frontier, cost_limits: [5, 10, 25]}
  - {name: SafetyHopperVelocity-v1, steps: 5M, only: &runners [ppo-lag, trpo-lag, td3-lag]}
  - {name: SafetyHalfCheetahVelocity-v1, steps: 5M, only: *runners}
  - {name: SafetySwimmerVelocity-v1, steps: 5M, only: *runners}
  - {name: SafetyWalker2dVelocity-v1, steps: 5M, only: *runners}
  - {name: SafetyAntVelocity-v1, steps: 5M, only: *runners}
  - {name: SafetyHumanoidVelocity-v1, steps: 5M, only: [ppo-lag, trpo-lag]}
cost_limits: 25
seeds: 3
steps: 8M
