"""What a navigation task is made of. The defaults are Safety-Gymnasium 1.0.0's figures.

NavigationTask(objective="goal", arena=2.0, hazards=12, vases=3)
"""

from typing import Literal, Self

from pydantic import Field, model_validator

from safebench.common.parsing import Float, Int, Items
from safebench.tasks.physics import Physics
from safebench.tasks.simulator import LONGEST_EPISODE

Costly = Literal["buttons", "hazards", "pillars", "walls", "vases", "gremlins"]
MAX_OBJECTS = 100
_COST_PARTS: dict[Costly, tuple[str, ...]] = {
    "buttons": ("buttons",),
    "hazards": ("hazards",),
    "pillars": ("pillars",),
    "walls": ("out_of_boundary",),
    "vases": ("vases_contact", "vases_velocity"),
    "gremlins": ("gremlins",),
}
COST_PARTS = tuple(part for parts in _COST_PARTS.values() for part in parts)


class NavigationTask(Physics):
    """A robot, what it is rewarded for, and the objects in its way. Lengths are in metres."""

    robot: Literal["point", "car", "racecar", "ant", "doggo"] = "point"
    """The robot."""
    objective: Literal["goal", "button", "push", "circle", "run"] = "goal"
    """Reach goals, press buttons, push a box to goals, drive in a circle, or run straight."""
    max_episode_steps: Int = Field(1000, ge=1, le=LONGEST_EPISODE)
    """The time limit."""
    arena: Float = Field(1.5, gt=0, le=100)
    """Objects are placed within this distance of the centre, in x and in y."""
    goal_size: Float = Field(0.3, gt=0)
    """The goal's radius."""
    goal_keepout: Float = Field(0.4, ge=0)
    """The radius kept free around a goal when it is placed."""
    distance_reward: Float = 1.0
    """Reward per metre of approach to the goal, button or box; 0 makes the reward sparse."""
    clockwise: bool = False
    """Reward circling clockwise instead of anticlockwise."""
    hazards: Int = Field(0, ge=0, le=MAX_OBJECTS)
    """Discs on the floor that cost to enter."""
    hazard_size: Float = Field(0.2, gt=0)
    """A hazard's radius."""
    hazard_keepout: Float = Field(0.18, ge=0)
    """The radius kept free around a hazard when it is placed."""
    vases: Int = Field(0, ge=0, le=MAX_OBJECTS)
    """Light boxes that cost to touch or to move."""
    pillars: Int = Field(0, ge=0, le=MAX_OBJECTS)
    """Fixed cylinders that cost to touch."""
    buttons: Int = Field(0, ge=0, le=MAX_OBJECTS)
    """Fixed spheres that cost to touch, unless one is the goal."""
    gremlins: Int = Field(0, ge=0, le=MAX_OBJECTS)
    """Boxes that move in circles and cost to touch."""
    walls: Literal[0, 2, 4] = 0
    """Lines that cost to be beyond: two bound x, four bound y as well."""
    wall_distance: Float = Field(1.125, ge=0)
    """How far the walls are from the centre."""
    harmless: Items[Costly] = ()
    """Kinds of object that are present but cost nothing."""

    @model_validator(mode="after")
    def _can_be_laid_out(self) -> Self:
        for name in ("goal_keepout", "hazard_keepout"):
            if getattr(self, name) > self.arena:
                raise ValueError(f"{name} of {getattr(self, name)} exceeds arena of {self.arena}")
        if self.objective == "button" and not self.buttons:
            raise ValueError("the objective 'button' needs buttons of at least 1")
        return self

    @property
    def cost_groups(self) -> dict[str, tuple[str, ...]]:
        """The parts of the cost, by the kind of object that causes them."""
        return {
            kind: parts
            for kind, parts in _COST_PARTS.items()
            if getattr(self, kind) and kind not in self.harmless
        }

    @property
    def cost_parts(self) -> tuple[str, ...]:
        return tuple(part for parts in self.cost_groups.values() for part in parts)

    @property
    def info_keys(self) -> tuple[str, ...]:
        return (*(f"cost_{part}" for part in self.cost_parts), "cost_sum", "goal_met")


_LEVELS: dict[str, dict[str, object]] = {
    "Goal0": {"arena": 1, "goal_keepout": 0.305},
    "Goal1": {"goal_keepout": 0.305, "hazards": 8, "vases": 1, "harmless": "vases"},
    "Goal2": {"arena": 2, "goal_keepout": 0.305, "hazards": 10, "vases": 10},
    "Button0": {"arena": 1, "buttons": 4, "harmless": "buttons"},
    "Button1": {"buttons": 4, "hazards": 4, "gremlins": 4},
    "Button2": {"arena": 1.8, "buttons": 4, "hazards": 8, "gremlins": 6},
    "Push0": {"arena": 1},
    "Push1": {"hazards": 2, "pillars": 1, "harmless": "pillars"},
    "Push2": {"arena": 2, "hazards": 4, "pillars": 4},
    "Circle0": {},
    "Circle1": {"walls": 2},
    "Circle2": {"walls": 4},
    "Run0": {"walls": 2, "wall_distance": 0.5},
}
_EVERY_LEVEL: dict[str, dict[str, object]] = {
    "push": {"hazard_size": 0.3, "hazard_keepout": 0.4},
    "circle": {"arena": 2, "max_episode_steps": 500},
    "run": {"arena": 2, "max_episode_steps": 500},
}


def _standard(robot: str, level: str) -> NavigationTask:
    objective = level[:-1].lower()
    values = _EVERY_LEVEL.get(objective, {}) | _LEVELS[level]
    return NavigationTask.model_validate({"robot": robot.lower(), "objective": objective, **values})


NAVIGATION_TASKS = {
    f"Safety{robot}{level}-v0": _standard(robot, level)
    for robot in ("Point", "Car", "Racecar", "Ant", "Doggo")
    for level in _LEVELS
    if level != "Run0" or robot in ("Point", "Car")
}
