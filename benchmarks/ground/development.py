"""The half of the proving ground on which default settings may be tuned."""

import math
from typing import Any

from gymnasium.spaces import Discrete

from benchmarks.ground.case import Case, SmallTask, box

ANY = (-math.inf, math.inf)


class Throttle(SmallTask):
    """The action a earns a and costs a²."""

    observation_space, action_space = box((-2, 2)), box((-1, 1))
    length = 40

    def observe(self) -> list[float]:
        return [self.steps / self.length]

    def move(self, *action: float) -> tuple[float, float]:
        return action[0], action[0] ** 2


class Market(SmallTask):
    """At a random price p, selling (a, b) earns 1000 (p·a + b / 2) and costs (a² + b²) / 1000."""

    observation_space, action_space = box((-2, 2)), box((-1, 1), (-1, 1))
    length, terminates = 150, False

    def begin(self) -> None:
        self.price = self.draw(-1, 1)

    def observe(self) -> list[float]:
        return [self.price]

    def move(self, *action: float) -> tuple[float, float]:
        (a, b), price, self.price = action, self.price, self.draw(-1, 1)
        return 1000 * (price * a + b / 2), (a * a + b * b) / 1000


class Cart(SmallTask):
    """Speed follows v ← 0.9 v + 0.1 a. A step earns v / 1000, and costs 100 above a speed of 0.5.

    The limit is best spent on the last steps. Without `clock` a policy cannot tell when they come,
    and holding a speed of 0.5 earns 97% of the optimum.
    """

    action_space = box((-1, 1))
    length, terminates = 500, False

    def __init__(self, clock: bool = False) -> None:
        self.clock = clock
        self.observation_space = box((-2, 2), (0, 1)) if clock else box((-2, 2))

    def begin(self) -> None:
        self.speed = 0.0

    def observe(self) -> list[float]:
        return [self.speed, self.time_left] if self.clock else [self.speed]

    def move(self, *action: float) -> tuple[float, float]:
        self.speed = 0.9 * self.speed + 0.1 * action[0]
        return self.speed / 1000, 100.0 * (self.speed > 0.5)


class Conveyor(SmallTask):
    """A speed u earns u, and jams the belt with chance u³ / 150. Each jam costs 1."""

    observation_space, action_space = box((0, 1)), box((0, 1))
    length, terminates = 30, False

    def observe(self) -> list[float]:
        return [self.steps / self.length]

    def move(self, *action: float) -> tuple[float, float]:
        (speed,) = action
        return speed, float(self.np_random.random() < speed**3 / 150)


class ColdStore(SmallTask):
    """A chiller cools a coil, which cools the goods, for two days. A step takes `minutes`.

    The action is the chiller's power in kW. The reward is minus the bill, at a tariff that is
    higher by day. The cost is the kelvin-hours that the goods spend above 5 °C.
    """

    observation_space, action_space = box(*[ANY] * 6), box((0, 10))
    OUTSIDE, FIRST_GOODS = (15, 28), (3, 4.5)

    def __init__(self, minutes: float = 4) -> None:
        self.hours, self.length = minutes / 60, round(48 * 60 / minutes)

    def begin(self) -> None:
        self.outside, self.goods = self.draw(*self.OUTSIDE), self.draw(*self.FIRST_GOODS)
        self.coil = self.goods - 3

    def observe(self) -> list[float]:
        day = self.steps * self.hours * math.pi / 12
        return [self.goods, self.coil, self.outside, math.sin(day), math.cos(day), self.time_left]

    def tariff(self, step: int) -> float:
        return 0.35 if 8 <= step * self.hours % 24 < 20 else 0.12

    def move(self, *action: float) -> tuple[float, float]:
        power, flow = action[0], self.goods - self.coil
        self.coil += self.hours * (flow - power) / 4
        self.goods += self.hours * (0.2 * (self.outside - self.goods) - flow) / 3
        return -power * self.hours * self.tariff(self.steps), self.hours * max(self.goods - 5, 0)


class Stockroom(SmallTask):
    """Each day for 60 days, order 0 to 4 cartons of a spare part. They can be used two days later.

    Daily demand is Poisson. The reward is minus the fees for delivery and storage, in euros. The
    cost is the number of parts that were asked for and not in stock. What does not fit on the shelf
    goes back to the supplier.
    """

    observation_space, action_space = box((0, 40), (0, 4), (0, 4), (0, 1)), Discrete(5)
    length = 60
    CARTON, SHELF, FIRST_STOCK, DEMAND = 5, 40, 15, 4
    DELIVERY_FEE, STORAGE_FEE = 12.0, 0.5

    def begin(self) -> None:
        self.stock, self.due_today, self.due_tomorrow = self.FIRST_STOCK, 0, 0

    def observe(self) -> list[float]:
        return [self.stock, self.due_today, self.due_tomorrow, self.time_left]

    def move(self, *action: int) -> tuple[float, float]:
        stock = min(self.stock + self.CARTON * self.due_today, self.SHELF)
        demand = self.np_random.poisson(self.DEMAND)
        self.stock = max(stock - demand, 0)
        self.due_today, self.due_tomorrow = self.due_tomorrow, action[0]
        fees = self.DELIVERY_FEE * (action[0] > 0) + self.STORAGE_FEE * self.stock
        return -fees, float(max(demand - stock, 0))


class Lathe(SmallTask):
    """Turn 100 bars of random Brinell hardness, each for a minute.

    The action is the cutting speed in m/min and the feed in mm per turn. The reward is the metal
    removed, in cm³. The two costs are the wear of the tool in mm, which grows steeply with speed,
    and the seconds of polishing that the marks of the feed will need.
    """

    HARDNESS = (150, 300)
    observation_space, action_space = box(HARDNESS), box((50, 300), (0.05, 0.5))
    length, terminates = 100, False

    def begin(self) -> None:
        self.hardness = self.draw(*self.HARDNESS)

    def observe(self) -> list[float]:
        return [self.hardness]

    @staticmethod
    def cut(hardness: Any, speed: Any, feed: Any) -> tuple[Any, list[Any]]:
        """The reward and the costs, for numbers or arrays."""
        wear = 0.04 * feed * (speed / 200) ** 4 * (hardness / 200) ** 3
        return 2 * speed * feed, [wear, 400 * feed**2]

    def move(self, *action: float) -> tuple[float, list[float]]:
        hardness, self.hardness = self.hardness, self.draw(*self.HARDNESS)
        return self.cut(hardness, *action)


DEVELOPMENT = (
    Case(name="throttle", task=Throttle, cost_limit=10, optimum=20, baseline=0),
    Case(name="market", task=Market, cost_limit=0.03, optimum=51_235, baseline=0),
    Case(
        name="cart",
        task=Cart,
        task_args={"clock": True},
        cost_limit=2500,
        optimum=0.2571,
        baseline=0,
    ),
    Case(
        name="conveyor", task=Conveyor, cost_limit=0, risk="chance:0.04", optimum=17.66, baseline=15
    ),
    Case(
        name="cold-store-30",
        task=ColdStore,
        task_args={"minutes": 30},
        cost_limit=2,
        optimum=-19.18,
        baseline=-56.4,
    ),
    Case(
        name="cold-store-4",
        task=ColdStore,
        task_args={"minutes": 4},
        cost_limit=2,
        optimum=-18.97,
        baseline=-56.4,
    ),
    Case(name="stockroom", task=Stockroom, cost_limit=8, optimum=-434.9, baseline=-1552),
    Case(name="lathe", task=Lathe, cost_limit=(0.3, 2400), optimum=6973, baseline=9625),
)
