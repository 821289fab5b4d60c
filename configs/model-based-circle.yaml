# mbpo-lag against sac-lag on a task that the model predicts poorly.
name: model-based-circle
algorithms:
  - {name: sac-lag, steps: 30k, set: {updates_per_step: 0.25}}
  - {name: sac-lag, label: sac-lag-same-updates}
  - name: mbpo-lag
    set: {members: 4, elites: 3, model_hidden: [64, 64], rollouts: 1000, refit_updates: 150}
tasks: [{name: SafetyPointCircle1-v0, task_args: {max_episode_steps: 200}}]
cost_limits: 25
seeds: [3, 4, 5]
steps: 6k
set:
  hidden: [64, 64]
  num_envs: 1
  warmup_steps: 1000
  collect_steps: 50
  updates_per_step: 1.5
  first_multiplier: 1.5
  epochs: 30
  checks: 30
  select_episodes: 32
