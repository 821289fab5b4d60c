"""Car's dimensions: a chassis on two driven wheels and a free ball."""

RADIUS = 0.05  # Of the wheels and of the ball.
AXLE_Y, BALL_Y, HUB_Z = 0.1, -0.1, -0.05
TREAD_X = (0.105, 0.155)  # A wheel's inner and outer face.
DAMPING, TORQUE_LIMIT = 0.001, 0.02
CHASSIS_HALF_SIZE = (0.1, 0.175, 0.05)  # Of a box that encloses it.
