# PointGoal1 with a limit on the worst tenth of episodes. A run takes about a minute of one core.
name: tail
algorithms:
  - name: ppo-lag
    # Few episodes are in the tail, so an update needs more of them, and the margin is wider.
    set: {observe_budget: true, collect_steps: 16k, minibatch: 1024, cost_margin: 0.5}
tasks: SafetyPointGoal1-v0
cost_limits: 25
risk: cvar:0.1
set: {report_episodes: 4000}
seeds: 5
steps: 8M
