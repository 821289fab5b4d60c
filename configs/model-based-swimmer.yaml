# Real steps that cmbpo and svg-lag need, against cpo, on a task whose dynamics are smooth.
name: model-based-swimmer
algorithms:
  - {name: cpo, steps: 80k, set: {collect_steps: 1000, num_envs: 5}}
  - name: cmbpo
    steps: 12k
    set:
      members: 4
      elites: 3
      model_hidden: [64, 64]
      warmup_steps: 1000
      first_fit_updates: 600
      batch_steps: 4000
      rollout_length: 10
      minibatch: 512
      critic_passes: 2
  - name: svg-lag
    steps: 16k
    set:
      members: 4
      elites: 3
      model_hidden: [64, 64]
      warmup_steps: 1000
      first_fit_updates: 600
      refit_every: 4000
      final_lr_share: 0
      first_multiplier: 6
      kp: 1
      ki: 0.2
tasks: [{name: SafetySwimmerVelocity-v1, task_args: {max_episode_steps: 200}}]
cost_limits: 10
seeds: 3
set:
  collect_steps: 400
  critic_passes: 4
  first_std: 0.4
  final_std: 0.1
  final_lr_share: 0.3
  epochs: 20
  checks: 20
  select_episodes: 8
  report_episodes: 20
