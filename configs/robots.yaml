# The robots that MuJoCo simulates, on Goal1 with default settings.
#
# Methods and budgets were fixed before any run. The slower a robot is to simulate, the fewer steps
# it gets. It takes about eight hours of one core.
name: robots
algorithms: [ppo-lag, td3-lag]
tasks:
  - {name: SafetyRacecarGoal1-v0, only: td3-lag, steps: 2M}
  - {name: SafetyAntGoal1-v0, only: ppo-lag, steps: 5M}
  - {name: SafetyDoggoGoal1-v0, only: ppo-lag, steps: 8M}
cost_limits: 25
seeds: 3
