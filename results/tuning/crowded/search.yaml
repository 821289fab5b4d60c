# The search behind the off-policy presets of point-crowded:
# safebench tune search.yaml --out runs/search --trials 10
name: crowded
algorithms: td3-lag
tasks: SafetyPointGoal2-v0
cost_limits: 10
seeds: 3
steps: 4M
set: {select_episodes: 0, report_episodes: 400, sampled_episodes: 1}
search:
  ki: {low: 0.002, high: 0.006, log: true}
  kp: {low: 0.003, high: 0.05, log: true}
  gamma: {low: 0.92, high: 0.97}
  cost_gamma: {low: 0.955, high: 0.98}
  n_step: [5, 7, 10]
tune: {only_listed: true, seeds: 2, leaders: 2, rerun_seeds: 1}
