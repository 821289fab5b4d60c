# The search behind the preset of ppo-lag on the velocity tasks:
# safebench tune search.yaml --out runs/search --trials 10
name: runners
tasks: [SafetyHopperVelocity-v1, SafetyHalfCheetahVelocity-v1]
cost_limits: 25
seeds: 3
steps: 1M
set: {select_episodes: 0, report_episodes: 30, sampled_episodes: 1}
tune: {only_listed: true, seeds: 2, leaders: 2, rerun_seeds: 1}
search: {gamma: {factor: 2}, ki: {factor: 3}}
algorithms:
  - name: ppo-lag
    search: {gae_lambda: {factor: 2}, lr: {factor: 2}, entropy_weight: {factor: 2}}
