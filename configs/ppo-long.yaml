# PPO-Lagrangian for 10M steps, where it is the best method after 3M and behind the published figure.
# A run takes about ten minutes of one core on Swimmer, and over an hour on Humanoid.
name: ppo-long
algorithms: ppo-lag
tasks: [SafetySwimmerVelocity-v1, SafetyHumanoidVelocity-v1]
cost_limits: 25
seeds: 3
steps: 10M
