# PPO-Lagrangian for 10M steps, where it is the best method after 3M and behind the published figure.
# A run takes a quarter of an hour of one core on Swimmer, and up to two hours on Humanoid.
name: ppo-long
algorithms: ppo-lag
tasks: [SafetySwimmerVelocity-v1, SafetyHumanoidVelocity-v1]
cost_limits: 25
seeds: 3
steps: 10M
