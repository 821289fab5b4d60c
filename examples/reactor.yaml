# The problem of docs/start.md as a suite, to tune and to run on several seeds.
algorithms: ppo-lag
tasks: reactor.py:Reactor
filter: reactor.py:interlock
cost_limits: 0
risk: chance:0.01
steps: 100k
seeds: 3
set: {collect_steps: 2000, num_envs: 25}
tune: {seeds: 1, leaders: 2, rerun_seeds: 1}
