# Real steps that cmbpo and svg-lag need, against cpo, on a task whose dynamics are smooth.
name: model-based-swimmer
algorithms:
  - name: cpo
    steps: 80k
    set:
      <<: &on-policy {critic_passes: 4, first_std: 0.4, final_std: 0.1, final_lr_share: 0.3}
      collect_steps: 1000
      num_envs: 5
  - name: cmbpo
    steps: 20k
    seeds: [3, 4, 5]
    set:
      <<:
        - *on-policy
        - &model {members: 4, elites: 3, model_hidden: [64, 64], first_fit_updates: 600}
      # With more noise it starts over the limit, and may recover by swimming backwards.
      first_std: 0.25
      batch_steps: 4000
      rollout_length: 10
      minibatch: 512
      critic_passes: 2
      warmup_steps: 1000
  - name: svg-lag
    steps: 16k
    set:
      <<: [*on-policy, *model]
      warmup_steps: 1000
      refit_every: 4000
      final_lr_share: 0
      first_multiplier: 6
  - name: sac-lag
    steps: 30k
    set:
      hidden: [64, 64]
      num_envs: 1
      warmup_steps: 1000
      collect_steps: 50
      updates_per_step: 0.25
      reward_scale: 3
      cost_gamma: 0.9
      first_multiplier: 1
tasks: [{name: SafetySwimmerVelocity-v1, task_args: {max_episode_steps: 200}}]
cost_limits: 10
seeds: 3
set: {collect_steps: 400, epochs: 20, checks: 20, select_episodes: 8, report_episodes: 20}
