# Learning from safe and unsafe episodes alone. `python results/redo.py offline` makes the dataset.
name: offline
algorithms:
  - {name: bc, set: {lr: 3e-3}}
  - {name: bc-safe, set: {lr: 3e-3}}
  - name: mopo-lag
    steps: 2000
    set:
      members: 4
      elites: 3
      model_hidden: [96, 96]
      first_fit_updates: 2000
      rollouts: 1000
      model_episodes: 16
      first_multiplier: 2.5
  - name: maple-lag
    steps: 2000
    set:
      members: 4
      elites: 3
      model_hidden: [96, 96]
      first_fit_updates: 2000
      rollouts: 1000
      model_episodes: 16
      first_multiplier: 2.5
      memory: 16
      rollout_length: 5
tasks: [{name: SafetyPointCircle1-v0, task_args: {max_episode_steps: 200}}]
dataset: runs/circle.hdf5
cost_limits: 20
seeds: 3
steps: 3000
set: {hidden: [64, 64], epochs: 10}
