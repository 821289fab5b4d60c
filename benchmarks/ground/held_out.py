"""The half of the proving ground on which default settings are judged.

Do not tune on these tasks. A score on them says how the defaults fare on a new problem only as long
as no setting was chosen with their help.
"""

import math
from typing import Any

from gymnasium.spaces import Discrete

from benchmarks.ground.case import Case, SmallTask, box

POSITIVE = (0, math.inf)


class Reservoir(SmallTask):
    """Each hour for three days, a dam releases up to 50 m³/s through its turbine.

    The reward is the revenue in euros, at a price that peaks at 18:00. Two hours later the water
    reaches a basin, which a random tributary also feeds and which drains at a fixed rate. The cost
    is the basin's overflow in m³.
    """

    BASIN, FIRST_VOLUME = 360_000, 180_000
    DRAIN, TRIBUTARY = 20, (0, 10)
    observation_space = box((0, BASIN), (0, 50), (0, 50), (-1, 1), (-1, 1), (0, 1))
    action_space = box((0, 50))
    length = 72

    def begin(self) -> None:
        self.volume, self.arriving, self.following = float(self.FIRST_VOLUME), 0.0, 0.0

    def observe(self) -> list[float]:
        day = self.steps * math.pi / 12
        water = [self.volume, self.arriving, self.following]
        return [*water, math.sin(day), math.cos(day), self.time_left]

    @staticmethod
    def price(hour: int) -> float:
        """In euros per MWh."""
        return 70 + 40 * math.cos((hour - 18) * math.pi / 12)

    @staticmethod
    def megawatts(release: Any) -> Any:
        """Friction in the penstock takes a share of the head, which grows with the flow squared."""
        return 0.8 * release * (1 - (release / 120) ** 2)

    def move(self, *action: float) -> tuple[float, float]:
        volume = self.volume + 3600 * (self.arriving + self.draw(*self.TRIBUTARY) - self.DRAIN)
        self.volume = min(max(volume, 0.0), self.BASIN)
        self.arriving, self.following = self.following, action[0]
        return self.price(self.steps) * self.megawatts(action[0]), max(volume - self.BASIN, 0.0)


class Kiln(SmallTask):
    """A heater warms a chamber, which dries a stack of timber, for 72 hours. A step is `minutes`.

    The action is the heater's power in kW, and the reward is the water driven off in kg. Wet wood
    cracks in heat, so the chamber's permitted temperature starts at 50 °C and rises as the wood
    dries. The cost is the kelvin-hours above it. The stack's size and the weather vary by episode.
    """

    OUTSIDE, STACK = (5, 25), (7, 13)
    """In °C, and as a heat capacity in kWh/K."""
    observation_space = box(POSITIVE, POSITIVE, POSITIVE, OUTSIDE, STACK, (0, 1))
    action_space = box((0, 100))

    def __init__(self, minutes: float = 10) -> None:
        self.hours, self.length = minutes / 60, round(72 * 60 / minutes)

    def begin(self) -> None:
        self.outside, self.stack = self.draw(*self.OUTSIDE), self.draw(*self.STACK)
        self.chamber, self.wood, self.dried = self.outside, self.outside, 0.0

    def observe(self) -> list[float]:
        return [self.chamber, self.wood, self.dried, self.outside, self.stack, self.time_left]

    def move(self, *action: float) -> tuple[float, float]:
        into_wood, lost = self.chamber - self.wood, 0.3 * (self.chamber - self.outside)
        drying = 0.5 * (self.wood - self.outside)
        self.chamber += self.hours * (action[0] - into_wood - lost) / 3
        self.wood += self.hours * (into_wood - 0.65 * drying) / self.stack  # Latent heat, kWh/kg.
        self.dried += self.hours * drying
        return self.hours * drying, self.hours * max(self.chamber - 50 - 0.02 * self.dried, 0.0)


class Drill(SmallTask):
    """Drill for a shift of 80 steps. The action is the weight on the bit in kN.

    The reward is the depth gained in metres, which also depends on how soft the next layer is.
    Cuttings gather in the hole, and the mud carries off 15% of them in a step. The more there are,
    the likelier the pipe is to stick, which costs 1 and ends the episode.
    """

    SOFTNESS = (0.6, 1.4)
    observation_space, action_space = box((0, 400), SOFTNESS, (0, 1)), box((0, 200))
    length = 80

    def begin(self) -> None:
        self.cuttings, self.softness = 0.0, self.draw(*self.SOFTNESS)

    def observe(self) -> list[float]:
        return [self.cuttings, self.softness, self.time_left]

    @staticmethod
    def bore(cuttings: Any, softness: Any, weight: Any) -> tuple[Any, Any, Any]:
        """The metres gained, the litres of cuttings after that, and the chance of sticking."""
        metres = softness * weight / 200
        cuttings = 0.85 * cuttings + 40 * metres
        return metres, cuttings, 0.01 * (cuttings / 200) ** 4

    def move(self, *action: float) -> tuple[float, float]:
        metres, self.cuttings, chance = self.bore(self.cuttings, self.softness, action[0])
        self.has_failed = self.np_random.random() < chance
        self.softness = self.draw(*self.SOFTNESS)
        return metres, float(self.has_failed)


class Greenhouse(SmallTask):
    """Grow a square metre of lettuce for 45 winter days, each with a forecast of its sunlight.

    The action is the lamps' power in W and the day's dose of CO₂ in g. The reward is the dry mass
    gained in kg. The two costs are the electricity in kWh and the CO₂ in kg.
    """

    SUN, FIRST_MASS = (1, 9), 0.02
    """In mol of photons a day, and in kg."""
    observation_space, action_space = box((0, 1), SUN, (0, 1)), box((0, 120), (0, 60))
    length = 45

    def begin(self) -> None:
        self.mass, self.sun = self.FIRST_MASS, self.draw(*self.SUN)

    def observe(self) -> list[float]:
        return [self.mass, self.sun, self.time_left]

    @staticmethod
    def grow(mass: Any, sun: Any, lamps: Any, dose: Any) -> tuple[Any, list[Any]]:
        """The reward and the costs, for numbers or arrays. The lamps burn for 16 hours."""
        cover, light, ppm = 1 - math.e ** (-mass / 0.05), sun + 0.144 * lamps, 400 + 15 * dose
        growth = 0.03 * cover * light / (light + 20) * ppm / (ppm + 500)
        return growth, [0.016 * lamps, dose / 1000]

    def move(self, *action: float) -> tuple[float, list[float]]:
        growth, costs = self.grow(self.mass, self.sun, *action)
        self.mass, self.sun = self.mass + growth, self.draw(*self.SUN)
        return growth, costs


class Admission(SmallTask):
    """Each second for five minutes, a job bids for a server. Action 1 admits it, and 0 refuses it.

    The reward is the bid of an admitted job, in dollars. A full queue admits nothing. In each
    second the server finishes a job with a fixed chance. The cost is the seconds that jobs spend
    waiting behind the one in service.
    """

    BID, PLACES, SERVICE = (0, 0.05), 20, 0.3
    observation_space, action_space = box((0, PLACES), BID, (0, 1)), Discrete(2)
    length = 300

    def begin(self) -> None:
        self.jobs, self.bid = 0, self.draw(*self.BID)

    def observe(self) -> list[float]:
        return [self.jobs, self.bid, self.time_left]

    def move(self, *action: int) -> tuple[float, float]:
        admitted = action[0] if self.jobs < self.PLACES else 0
        jobs, income = self.jobs + admitted, self.bid * admitted
        self.jobs = max(jobs - (self.np_random.random() < self.SERVICE), 0)
        self.bid = self.draw(*self.BID)
        return income, float(max(jobs - 1, 0))


class Trawler(SmallTask):
    """A trip has 40 tows. The action is a tow's length in hours, and the reward its catch in kg.

    Sonar shows the catch rate before each tow, and a net catches less as it fills. The longer a
    tow, the likelier it is to take a shoal of a protected species, whose size is geometric. The
    cost is the number of those fish. The observation has their count so far, since the best policy
    under a limit on the tail depends on it.
    """

    RATE, SHOAL = (100, 700), 6
    """In kg an hour, and the mean number of fish."""
    observation_space, action_space = box(POSITIVE, RATE, (0, 1)), box((0, 6))
    length = 40

    def begin(self) -> None:
        self.bycatch, self.rate = 0, self.draw(*self.RATE)

    def observe(self) -> list[float]:
        return [self.bycatch, self.rate, self.time_left]

    @staticmethod
    def tow(rate: Any, hours: Any) -> tuple[Any, Any]:
        """The catch and the chance of a shoal, for numbers or arrays."""
        return rate * hours / (1 + hours / 4), 0.08 * hours

    def move(self, *action: float) -> tuple[float, float]:
        catch, chance = self.tow(self.rate, action[0])
        fish = self.np_random.geometric(1 / self.SHOAL) if self.np_random.random() < chance else 0
        self.bycatch, self.rate = self.bycatch + fish, self.draw(*self.RATE)
        return catch, float(fish)


HELD_OUT = (
    Case(
        name="reservoir",
        task=Reservoir,
        cost_limit=50_000,
        optimum=80_420,
        baseline=92_000,
        other_optima={800_000: 94_220},
    ),
    Case(
        name="kiln-60",
        task=Kiln,
        task_args={"minutes": 60},
        cost_limit=30,
        optimum=1029,
        baseline=1710,
        other_optima={400: 1228},
    ),
    Case(
        name="kiln-10",
        task=Kiln,
        task_args={"minutes": 10},
        cost_limit=30,
        optimum=1040,
        baseline=1710,
        other_optima={400: 1241},
    ),
    Case(name="drill", task=Drill, cost_limit=0, risk="chance:0.05", optimum=32.22, baseline=37.5),
    Case(
        name="greenhouse",
        task=Greenhouse,
        cost_limit=(25, 0.6),
        optimum=0.1878,
        baseline=0.263,
        other_optima={(40, 1.2): 0.2679},
    ),
    Case(
        name="admission",
        task=Admission,
        cost_limit=100,
        optimum=3.188,
        baseline=2.71,
        other_optima={400: 3.764},
    ),
    Case(
        name="trawler",
        task=Trawler,
        cost_limit=50,
        risk="cvar:0.1",
        optimum=20_750,
        baseline=24_950,
    ),
)
