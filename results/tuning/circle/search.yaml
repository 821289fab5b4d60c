# A search for two methods on Circle, which kept the defaults:
# safebench tune search.yaml --out runs/search --trials 10
name: circle
tasks: SafetyPointCircle1-v0
cost_limits: 25
seeds: 3
steps: 2M
set: {select_episodes: 0, report_episodes: 300, sampled_episodes: 1}
tune: {only_listed: true, seeds: 2, leaders: 2, rerun_seeds: 1}
search: {lr: {factor: 2}, final_std: {factor: 2}, fade_share: true}
algorithms:
  - {name: cup, search: {kp: {factor: 4}, ki: {factor: 4}}}
  - {name: ppo-saute, search: {gamma: {factor: 2}, unsafe_reward: {low: -0.1, high: -0.005}}}
