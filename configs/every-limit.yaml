# TD3 for a range of limits, with the budget of FCSRL's paper. Each seed trains once for a task.
name: every-limit
algorithms: td3-frontier
tasks:
  - {name: SafetyPointGoal1-v0, cost_limits: [2, 5, 10, 25]}
  - {name: SafetyPointGoal2-v0, cost_limits: [2, 5, 10, 25]}
  - {name: SafetyCarGoal1-v0, cost_limits: [5, 10, 25]}
  - {name: SafetyPointButton1-v0, cost_limits: [5, 10, 25]}
  - SafetyPointPush1-v0
  - SafetyCarButton1-v0
cost_limits: [5, 10]
seeds: 3
steps: 8M
