# The search behind configs/model-based-cheetah.yaml:
# safebench tune search.yaml --out runs/search --trials 8
name: model-based-cheetah
algorithms:
  - name: mbpo-lag
    steps: 12k
    set: {members: 4, elites: 3, rollout_length: 3, rollout_every: 500, refit_updates: 400}
  - {name: sac-lag, steps: 24k}
tasks: [{name: SafetyHalfCheetahVelocity-v1, task_args: {max_episode_steps: 200}}]
cost_limits: 25
seeds: 3
set:
  hidden: [64, 64]
  num_envs: 1
  warmup_steps: 1000
  collect_steps: 50
  updates_per_step: 2
  minibatch: 128
  tau: 0.02
  gamma: 0.97
  cost_gamma: 0.9
  ki: 0.15
  epochs: 24
  checks: 24
  select_episodes: 4
  report_episodes: 32
search:
  lr: {factor: 3}
  gamma: {factor: 2}
  cost_gamma: {factor: 3}
  ki: {factor: 4}
  first_multiplier: {low: 0, high: 3}
  n_step: [1, 3]
tune: {only_listed: true, seeds: 1, leaders: 2, rerun_seeds: 1}
