# TD3-Lagrangian under the limit and budget of FCSRL's paper. A run takes 5 to 12 minutes of one core.
name: tight
algorithms: td3-lag
tasks:
  - SafetyPointGoal1-v0
  - SafetyPointGoal2-v0
  - SafetyPointButton1-v0
  - SafetyCarGoal1-v0
  - SafetyPointPush1-v0
  - SafetyCarButton1-v0
cost_limits: 10
seeds: 3
steps: 8M
