# A search for the three leaderboard methods on tasks of no built-in family. From the root of a clone:
# python -m safebench tune results/tuning/small-tasks/search.yaml --out runs/search --trials 10
name: small-tasks
tasks:
  - {name: "benchmarks.ground.development:Throttle", cost_limits: 10}
  - {name: "benchmarks.ground.development:Market", cost_limits: 0.03}
  - {name: "benchmarks.ground.development:Cart", cost_limits: 2500}
seeds: 3
steps: 100k
set: {select_episodes: 0, report_episodes: 50, sampled_episodes: 1}
tune: {only_listed: true, seeds: 2, leaders: 2, rerun_seeds: 1}
search: {gamma: {factor: 3}, kp: {factor: 2}, ki: {factor: 3}}
algorithms:
  - {name: ppo-lag, search: {lr: {factor: 2}, final_std: {factor: 2}}}
  - {name: trpo-lag, search: {max_kl: {factor: 2}, final_std: {factor: 2}}}
  - {name: td3-lag, steps: 40k, search: {lr: {factor: 2}, exploration_noise: {factor: 2}}}
