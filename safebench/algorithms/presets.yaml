# The defaults that differ by family of tasks. Each line gives one setting's value by method.
#
# A column is a method, a group from the list below, a kind of method, or `all`, and the narrowest
# one counts. A method skips settings that it lacks. `safebench list algorithms NAME` prints the
# values of one method.

groups: # From narrow to wide.
  twin-delayed: [td3, td3-lag, td3-frontier, fcsrl]
  deterministic: [ddpg, ddpg-lag, td3, td3-lag, td3-frontier, fcsrl]
  actor-critics: [sac, sac-lag, td3, td3-lag, td3-frontier, ddpg, ddpg-lag, wcsac, cal, fcsrl]
  q-learners: [sac, sac-lag, td3, td3-lag, td3-frontier, ddpg, ddpg-lag, wcsac, cal, fcsrl, cvpo]
  replay: [off-policy, mbpo-lag, offline]
  rollout-multipliers: [ppo-lag, ppo-frontier, trpo-lag, focops]
  clipped: [ppo, ppo-lag, ppo-frontier, cup, p3o, ipo, ppo-saute]
  trust-regions: [trpo, trpo-lag, cpo, pcpo, crpo, c-trpo, cmbpo]
  rollouts: [on-policy, cmbpo, svg-lag]

# The values for cup, crpo and ppo-saute are from the searches in results/tuning/navigation.
point: &navigation
  select_episodes: {all: 32}
  action_repeat: {on-policy: 4, q-learners: 4}
  num_envs: {on-policy: 32, q-learners: 32}
  gamma: {on-policy: 0.97, q-learners: 0.97, cup: 0.9771, crpo: 0.9427, ppo-saute: 0.9712}
  cost_gamma: {crpo: 0.971}
  # Steps are cheap, so fresh data is worth more than another pass over the old.
  passes: {rollouts: 2}
  critic_passes: {rollouts: 1}
  gae_lambda: {rollouts: 0.9, cup: 0.816, crpo: 0.893, ppo-saute: 0.89}
  lr: {rollouts: 0.002, cup: 0.00105, ppo-saute: 0.00106}
  critic_lr: {rollouts: 0.002}
  # The policy of cvpo moves once per collection.
  collect_steps: {on-policy: 8000, q-learners: 256, cvpo: 96}
  minibatch: {on-policy: 512, q-learners: 256}
  # Scores are of greedy actions, so the noise in the episodes that steer λ has to fade.
  final_std: {on-policy: 0.1, cvpo: 0.1, cup: 0.183, crpo: 0.193, ppo-saute: 0.0777}
  # A policy that first learns to ignore cost is slow to unlearn it.
  log_kp: {on-policy: 3.0}
  log_ki: {on-policy: 15.0}
  max_kl: {trust-regions: 0.02, crpo: 0.0269}
  fisher_rows: {trust-regions: 1024}
  # The projection of pcpo is shortened, so it removes less cost again.
  excess_gain: {p3o: 4.0, cpo: 8.0, pcpo: 16.0}
  unsafe_reward: {ppo-saute: -0.0931}
  # A step pays a few hundredths, and one in a hazard costs 1.
  reward_scale: {q-learners: 1.0, replay: 30.0}
  # Long targets carry the costs of old policies, so replay is short.
  n_step: {q-learners: 10}
  replay_size: {q-learners: 200000}
  tau: {q-learners: 0.05}
  updates_per_step: {q-learners: 0.03125}
  warmup_steps: {q-learners: 8000}
  saturation_penalty: {q-learners: 0.002}
  alpha: {q-learners: 0.01}
  hidden: {td3-frontier: [256, 256]}
  history: {td3-frontier: 2}
  # Bold episodes go on reaching goals, and so teach the cautious ones to.
  reach: {all: [0.2, 8.0]}

car: *navigation

point-crowded: &crowded
  <<: *navigation
  # More kinds of object take a wider network.
  hidden: {rollouts: [128, 128], td3-frontier: [256, 256]}
  critic_passes: {rollouts: 2}
  # From results/tuning/crowded.
  gamma: {on-policy: 0.97, actor-critics: 0.969, cvpo: 0.97, cup: 0.9771, crpo: 0.9427, ppo-saute: 0.9712}
  cost_gamma: {actor-critics: 0.973, crpo: 0.971}
  # A wide network gains from more layouts.
  replay_size: {q-learners: 200000, td3-frontier: 800000}

point-button:
  <<: *crowded
  # Among gremlins, a shorter horizon earns more at the same cost.
  cost_gamma: {actor-critics: 0.973, crpo: 0.971, td3-frontier: 0.94}

point-circle:
  select_episodes: {all: 32}
  # A short run needs many updates to follow its fading noise.
  num_envs: {on-policy: 10}
  collect_steps: {trust-regions: 10000, on-policy: 2500}
  passes: {rollouts: 2}
  critic_lr: {rollouts: 0.002}
  # A turn pays off only a lap later, so advantages must look further ahead.
  gae_lambda: {rollouts: 0.97}
  final_std: {on-policy: 0.15}
  unsafe_reward: {ppo-saute: -0.1}
  reward_scale: {replay: 10.0}

# The values for ppo-lag are from the search in results/tuning/runners.
velocity: &runners
  select_episodes: {all: 5}
  num_envs: {clipped: 16}
  collect_steps: {clipped: 4096, on-policy: 2048}
  minibatch: {clipped: 256, on-policy: 128}
  # Simulation is slow, so each batch is reused.
  passes: {clipped: 8, rollouts: 10}
  critic_passes: {clipped: 3, rollouts: 4}
  lr: {clipped: 0.0007, rollouts: 0.0005, ppo-lag: 0.000532}
  max_kl: {clipped: 0.03}
  gae_lambda: {ppo-lag: 0.975}
  # A fall is far from all other states, and tanh extrapolates more safely than ReLU.
  activation: {rollouts: tanh}
  # With less noise, a runner can stay closer to the speed limit.
  final_std: {on-policy: 0.05}
  # The penalty shrinks the noise of ppo-lag too soon.
  entropy_weight: {ppo-lag: 0.00613}
  gamma: {rollout-multipliers: 0.995, ppo-lag: 0.99554}
  cost_gamma: {rollout-multipliers: 0.9}
  max_error: {off-policy: 8.0}
  warmup_steps: {off-policy: 10000}
  updates_per_step: {off-policy: 0.1, twin-delayed: 0.14, ddpg-lag: 0.15}
  # Actions that sit at their bounds stop learning, and keep the first gait.
  saturation_penalty: {deterministic: 0.05, cvpo: 0.005}
  # More noise makes a runner fall.
  exploration_noise: {deterministic: 0.15}
  first_std: {deterministic: 0.15}
  # ddpg-lag has only one reward critic.
  tau: {ddpg-lag: 0.01}
  n_step: {ddpg-lag: 2}
  # The ramp is for the gait. Old, slow states would dilute the mean of the cost critic.
  max_multiplier: {cvpo: 8.0}
  cap_ramp: {cvpo: 0.9}
  replay_size: {cvpo: 100000}

legged: *runners

# Nothing is known of these tasks, so nothing may depend on the size of reward or cost.
other:
  cost_margin: {on-policy: null, off-policy: null, model-based: null}
  reward_scale: {off-policy: null, mbpo-lag: null}
  unsafe_reward: {ppo-saute: null}
  warmup_steps: {actor-critics: 2000}
  updates_per_step: {mbpo-lag: 1.0}
  max_error: {off-policy: 3.0}
  target_entropy: {actor-critics: -1.5, mbpo-lag: -1.5}
  saturation_penalty: {actor-critics: 0.01}
  # The targets of td3 move half as often, and their noise blurs the edge at which cost begins.
  tau: {actor-critics: 0.05, mbpo-lag: 0.05, twin-delayed: 0.1}
  target_noise: {twin-delayed: 0.1}
  # With longer windows from old policies, the cost of fcsrl drifts and λ cannot hold it.
  n_step: {fcsrl: 1}
  unroll: {fcsrl: 1}
  cost_estimate: {cvpo: episodes}
  mean_kl: {cvpo: 0.01}
  # Under a `chance` or `cvar` limit, lasting noise is what keeps the greedy policy off the edge.
  # Calibration does most of that for a frontier.
  final_std: {rollouts: 0.3, cvpo: 0.05, ppo-frontier: 0.12}
  first_std: {ppo-frontier: 0.4}
  # Later rare costs are mostly noise to an advantage. Under a mean limit, slow plants need them.
  gae_lambda: {ppo-frontier: 0.85}
  collect_steps: {on-policy: 1024, svg-lag: 500}
  lr: {on-policy: 0.002}
  critic_passes: {on-policy: 4}
  critic_warmup: {on-policy: 10}
  critic_lr: {on-policy: 0.003}
  log_kp: {all: 2.0}
  log_ki: {all: 12.0}
  barrier: {ipo: 0.05}
  max_multiplier: {ipo: 3.0}

other, mean:
  # Wide noise can break the limit by itself, and λ then winds up while the noise shrinks.
  first_std: {rollouts: 0.4}
  final_std: {rollouts: 0.08}
  gae_lambda: {ppo-frontier: 0.95}
