# Real steps that mbpo-lag needs, against sac-lag at its own and at the same updates per step.
name: model-based
algorithms:
  # The multiplier moves once per collection, and this run has many more of them.
  - {name: sac-lag, steps: 100k}
  - {name: sac-lag, label: sac-lag-same-updates, set: {num_envs: 1, updates_per_step: 1.5}}
  - name: mbpo-lag
    set:
      updates_per_step: 1.5
      members: 4
      elites: 3
      model_hidden: [96, 96]
      refit_updates: 150
      rollout_every: 500
      rollout_length: 3
tasks: [{name: SafetyHopperVelocity-v1, task_args: {max_episode_steps: 200}}]
cost_limits: 25
seeds: 3
steps: 12k
set:
  hidden: [64, 64]
  warmup_steps: 1000
  collect_steps: 100
  cost_gamma: 0.9
  first_multiplier: 1
  epochs: 40
  checks: 40
  select_episodes: 8
  report_episodes: 20
