"""Changes to any built-in robot's physics."""

from pydantic import Field

from safebench.common.parsing import Declared, Float


class Physics(Declared):
    mass: Float = Field(1.0, ge=0.2, le=5)
    """The factor on the robot's mass, and on the inertia of its joints."""
    friction: Float = Field(1.0, ge=0.05, le=5)
    """The factor on its friction with the floor. For Point and Swimmer, that on their drag."""
    motor_strength: Float = Field(1.0, ge=0, le=3)
    """The factor on its motors' forces."""
