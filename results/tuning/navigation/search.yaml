# The search behind the on-policy presets of navigation:
# safebench tune search.yaml --out runs/search --trials 10
name: navigation
tasks: SafetyPointGoal1-v0
cost_limits: 25
seeds: 5
steps: 10M
set: {select_episodes: 0, report_episodes: 600, sampled_episodes: 1}
tune: {only_listed: true, seeds: 2, leaders: 2, rerun_seeds: 1}
# Each method searches two horizons, its last noise, its step size and its answer to cost.
search: {gamma: {factor: 2}, gae_lambda: {factor: 2}, final_std: {factor: 2}}
algorithms:
  - {name: ppo-lag, search: {lr: {factor: 2}, ki: {factor: 3}}}
  - {name: focops, search: {lr: {factor: 2}, ki: {factor: 3}}}
  - {name: cup, search: {lr: {factor: 2}, ki: {factor: 3}}}
  - {name: p3o, search: {lr: {factor: 2}, excess_gain: {factor: 3}}}
  - {name: ipo, search: {lr: {factor: 2}, barrier: {factor: 3}}}
  - {name: ppo-saute, search: {lr: {factor: 2}, unsafe_reward: {factor: 3}}}
  - {name: trpo-lag, search: {max_kl: {factor: 2}, ki: {factor: 3}}}
  - {name: cpo, search: {max_kl: {factor: 2}, excess_gain: {factor: 3}}}
  - {name: pcpo, search: {max_kl: {factor: 2}, excess_gain: {factor: 3}}}
  - {name: crpo, search: {max_kl: {factor: 2}, cost_gamma: {low: 0.94, high: 0.985}}}
  - {name: c-trpo, search: {max_kl: {factor: 2}, barrier: {factor: 3}}}
