# Every key of format 1. This file must load, with the same meaning, for ever.
format: 1
name: sample
algorithms:
  - PPO
  - {name: PPOLag, label: wide, steps: 2M, set: {hidden: [128, 128], gamma: 0.9}}
  - name: ppo-lag
    grid: {lr: [3e-4, 1e-3], activation: tanh}
tasks:
  - SafetyPointGoal1-v0
  - name: SafetyPointCircle1-v0
    steps: 500k
    engine: fast
    cost_limits: 5
    task_args: {max_episode_steps: 100}
    set: {gamma: 0.95, epochs: 10}
cost_limits: [10, 25]
seeds: [3, 7]
steps: 1_000_000
engine: fast
task_args: {max_episode_steps: 200}
set: {gamma: 0.97, epochs: 20}
