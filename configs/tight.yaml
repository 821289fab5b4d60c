# TD3-Lagrangian with the networks, inputs, noise and replay of td3-frontier, for a fair comparison.
name: tight
algorithms: td3-lag
tasks:
  - SafetyPointGoal1-v0
  - {name: SafetyPointGoal2-v0, set: {replay_size: 800k}}
cost_limits: 10
seeds: 3
steps: 8M
set: {hidden: [256, 256], history: 2, observe_changes: true, first_std: 0.35}
