# TD3-Lagrangian on the six standard navigation tasks. A run takes three to eight minutes of one core.
name: navigation
algorithms: td3-lag
tasks:
  - SafetyPointGoal1-v0
  - SafetyPointGoal2-v0
  - {name: SafetyPointButton1-v0, steps: 10M}
  - {name: SafetyCarGoal1-v0, steps: 4M}
  - {name: SafetyCarGoal2-v0, steps: 3M}
  - {name: SafetyCarButton1-v0, steps: 3M}
cost_limits: 25
seeds: 3
steps: 6M
