algorithms:
  - ppo-lag
  - {name: ppo-lag, label: slow, seeds: 1, set: {lr: 1e-4}}
tasks: SafetyPointCircle1-v0
seeds: 2
steps: 20k
set: {hidden: [8], select_episodes: 2, report_episodes: 2}
