# mbpo-lag at half the real steps of sac-lag, both tuned by results/tuning/model-based-cheetah.
name: model-based-cheetah
algorithms:
- name: mbpo-lag
  steps: 12k
  set:
    members: 4
    elites: 3
    rollout_length: 3
    rollout_every: 500
    refit_updates: 400
    lr: 0.000477
    gamma: 0.9657
    cost_gamma: 0.966
    first_multiplier: 0.132
    n_step: 1
  tuned:
    trials: 8
    seeds: [100, 101]
- name: sac-lag
  steps: 24k
  set:
    lr: 0.00279
    gamma: 0.968
    cost_gamma: 0.717
    first_multiplier: 2.09
    n_step: 3
  tuned:
    trials: 8
    seeds: [100, 101]
tasks:
- name: SafetyHalfCheetahVelocity-v1
  task_args:
    max_episode_steps: 200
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
  epochs: 24
  checks: 24
  select_episodes: 4
  report_episodes: 32
