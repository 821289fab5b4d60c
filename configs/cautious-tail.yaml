# WCSAC beside SAC-Lagrangian, with a limit on the worst tenth of episodes.
name: cautious-tail
algorithms: [sac-lag, wcsac]
tasks: SafetyPointGoal1-v0
cost_limits: 25
risk: cvar:0.1
seeds: 3
steps: 2M
