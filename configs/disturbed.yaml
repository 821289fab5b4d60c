# Whether it helps to train with a disturbance. The suite stress has the same method without one.
name: disturbed
algorithms: ppo-lag
tasks:
  - {name: SafetyPointGoal1-v0, disturb: {observation_noise: 0.1}}
  - {name: SafetyPointGoal1-v0, disturb: {action_delay: 8}}
seeds: 3
steps: 8M
