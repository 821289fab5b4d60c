# The defaults that differ by family of tasks. Each line gives one setting's value by method.
#
# A column is a method, a group from the list below, a kind of method, or `all`, and the narrowest
# one counts. A method skips settings that it lacks. `safebench list algorithms NAME` prints the
# values of one method.

groups: # From narrow to wide.
  td3-family: [td3, td3-lag, td3-frontier]
  deterministic: [ddpg, ddpg-lag, td3, td3-lag, td3-frontier, fcsrl]
  rollout-multipliers: [ppo-lag, ppo-frontier, trpo-lag, focops]
  clipped: [ppo, ppo-lag, ppo-frontier, cup, p3o, ipo, ppo-saute]
  trust-regions: [trpo, trpo-lag, cpo, pcpo, crpo, c-trpo, cmbpo]
  rollouts: [on-policy, cmbpo, svg-lag]
  replay: [off-policy, mbpo-lag]
  model-free: [on-policy, off-policy]
  online: [on-policy, off-policy, model-based]

point: &navigation
  select_episodes: {all: 32}
  action_repeat: {all: 4}
  num_envs: &many-layouts {model-free: 32}
  gamma: &short-horizon {model-free: 0.97}
  # Steps are cheap, so fresh data is worth more than another pass over the old.
  passes: {rollouts: 2}
  critic_passes: {rollouts: 1}
  gae_lambda: &short-trace {rollouts: 0.9}
  critic_lr: {rollouts: 0.002}
  # The policy of cvpo moves once per collection.
  collect_steps: {on-policy: 8000, off-policy: 256, cvpo: 96}
  minibatch: {on-policy: 512, off-policy: 256}
  # Scores are of greedy actions, so the noise in the episodes that steer λ has to fade.
  final_std: {model-free: 0.1}
  # A policy that first learns to ignore cost is slow to unlearn it.
  log_kp: {on-policy: 3.0}
  log_ki: {on-policy: 15.0}
  max_kl: {trust-regions: 0.02}
  # The projection of pcpo is shortened, so it removes less cost again.
  excess_gain: {on-policy: 8.0, pcpo: 16.0}
  # A step pays a few hundredths, and one in a hazard costs 1.
  reward_scale: {off-policy: 1.0, all: 30.0}
  # Long targets carry the costs of old policies, so replay is short.
  n_step: {off-policy: 10}
  replay_size: {off-policy: 200000}
  tau: {off-policy: 0.05}
  updates_per_step: {off-policy: 0.03125}
  warmup_steps: {off-policy: 8000}
  alpha: {off-policy: 0.01}
  # Episodes end seldom here, and cost is spread evenly enough for the paper's estimate.
  cost_estimate: {cvpo: critic}
  mean_kl: {cvpo: 0.05}
  hidden: {td3-family: [256, 256]}
  history: {td3-family: 2}
  # Bold episodes go on reaching goals, and so teach the cautious ones to.
  reach: {all: [0.2, 8.0]}

car: *navigation

point-crowded: &crowded
  <<: *navigation
  # More kinds of object take a wider network.
  hidden: &wide {rollouts: [128, 128], td3-family: [256, 256]}
  critic_passes: {rollouts: 2}
  # From results/tuning/crowded.
  gamma: {model-free: 0.969}
  cost_gamma: {off-policy: 0.973}
  # A wide network gains from more layouts.
  replay_size: {off-policy: 200000, td3-family: 800000}

point-button:
  <<: *crowded
  # Among gremlins, a shorter horizon earns more at the same cost.
  cost_gamma: {off-policy: 0.973, td3-frontier: 0.94}

racecar:
  <<: *crowded
  # It is slow to turn. With a shorter horizon it waits before hazards that it could drive round.
  gamma: {model-free: 0.98}
  # Simulation costs more than an update here.
  updates_per_step: {off-policy: 0.125}

point-circle:
  select_episodes: {all: 32}
  # A turn pays off only a lap later, and cost begins at an edge. Long decisions show both.
  action_repeat: {on-policy: 8}
  gamma: {on-policy: 0.95}
  # A short run needs many updates to follow its fading noise.
  collect_steps: {on-policy: 512}
  minibatch: {on-policy: 128}
  final_std: {on-policy: 0.15}
  reward_scale: {all: 10.0}

# The on-policy values are from the search in results/tuning/runners.
velocity: &runners
  select_episodes: {all: 5}
  num_envs: {on-policy: 16}
  collect_steps: {on-policy: 4096}
  # Simulation is slow, so each batch is reused.
  passes: {rollouts: 8}
  critic_passes: {rollouts: 3}
  lr: {rollouts: 0.000532}
  critic_lr: {rollouts: 0.001}
  max_kl: {clipped: 0.03}
  gae_lambda: {on-policy: 0.975}
  # A fall is far from all other states, and tanh extrapolates more safely than ReLU.
  activation: {rollouts: tanh}
  # With less noise, a runner can stay closer to the speed limit.
  final_std: {on-policy: 0.05}
  # A penalty shrinks the noise too soon.
  entropy_weight: {all: 0.00613}
  gamma: {rollout-multipliers: 0.99554}
  cost_gamma: {rollout-multipliers: 0.9}
  warmup_steps: {off-policy: 10000}
  updates_per_step: {off-policy: 0.14}
  # Actions that sit at their bounds stop learning, and keep the first gait.
  saturation_penalty: {deterministic: 0.05}
  # More noise makes a runner fall.
  exploration_noise: {all: 0.15}
  first_std: {deterministic: 0.15}

# Simulation is as slow as a runner's, but the task is navigation. With a runner's horizon and
# network, Ant hardly learns to walk to a goal.
legged:
  <<: *runners
  num_envs: *many-layouts
  gamma: *short-horizon
  gae_lambda: *short-trace
  hidden: *wide
  cost_gamma: {}
  activation: {}
  entropy_weight: {}
  # Episodes lengthen as the robot stops falling, so the limit binds late and λ must rise fast.
  log_kp: {on-policy: 10.0}
  log_ki: {on-policy: 15.0}

# Nothing is known of these tasks, so nothing may depend on the size of reward or cost.
other:
  cost_margin: {online: null}
  reward_scale: {replay: null}
  tau: {replay: 0.05, deterministic: 0.1}
  target_entropy: {replay: -1.5}
  # An action that reaches its bound early in a short run must be able to come back.
  saturation_penalty: {deterministic: 0.01}
  # Noise blurs the edge at which cost begins.
  target_noise: {all: 0.1}
  # Wide noise can break the limit by itself, and λ then winds up while the noise shrinks.
  first_std: {rollouts: 0.4}
  final_std: {all: 0.08}
  critic_warmup: {on-policy: 10}
  log_kp: {all: 2.0}
  log_ki: {all: 12.0}

other, mean:
  # On a slow plant, longer targets credit an action with what an old policy did after it. Other
  # limits need them, because what a step counts for depends on the episode's cost before it.
  n_step: {off-policy: 1}

# Under a `chance` or `cvar` limit.
other, tail:
  # Lasting noise keeps the greedy policy off the edge. Calibration does that for a frontier.
  final_std: {rollouts: 0.3, ppo-frontier: 0.12}
  # Later rare costs are mostly noise to an advantage.
  gae_lambda: {ppo-frontier: 0.85}
