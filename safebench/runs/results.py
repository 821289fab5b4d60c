"""What a run's policies scored, as JSON records. Lists of costs have one entry per constraint."""

from typing import Literal

from pydantic import Field

from safebench.common.text import listed
from safebench.runs.records import FORMAT, Record
from safebench.verdicts.intervals import Interval, Verdict
from safebench.verdicts.risk import MEAN, Basis, Criterion

PolicyName = Literal["best", "last"]
ActionMode = Literal["greedy", "sampled"]


class FilterEffect(Record):
    """How often a safety filter changed the action, and how the policy fares without it."""

    share_of_steps: float
    share_of_episodes: float
    episodes_without: int = 0
    """0 if the task fails without the filter."""
    reward_without: float | None = None
    cost_without: list[float] | None = None
    share_over_limit_without: float | None = None

    def __str__(self) -> str:
        steps, episodes = (f"{100 * v:.3g}%" for v in (self.share_of_steps, self.share_of_episodes))
        text = f"The filter changed {steps} of the actions, in {episodes} of the episodes."
        if self.cost_without is None or self.share_over_limit_without is None:
            return f"{text} Without it, the task fails."
        costs = " and ".join(f"{cost:.3g}" for cost in self.cost_without)
        return (
            f"{text} Without it, {self.episodes_without:,} episodes have a mean cost of {costs}, "
            f"and {100 * self.share_over_limit_without:.3g}% of them are over the limit."
        )


class Score(Record):
    """One policy on one list of fresh episodes. Intervals are over episodes."""

    engine: str
    policy: PolicyName
    actions: ActionMode
    policy_env_steps: int
    """How far training had come when this policy was saved."""
    episodes: int | None
    reward: float
    reward_low: float | None = None
    reward_high: float | None = None
    cost: list[float]
    cost_low: list[float] | None = None
    cost_high: list[float] | None = None
    judged: list[float] | None = None
    """Under a `chance` or `cvar` limit, the statistic that the verdict is on."""
    judged_low: list[float] | None = None
    judged_high: list[float] | None = None
    largest_cost: list[float] | None = None
    """What the upper bounds assume of any episode."""
    largest_cost_is: Basis = "assumed"
    episodes_to_settle: int | None = None
    length: float | None = None
    share_over_limit: float | None = None
    """The share of episodes above any limit."""
    cost_worst_tenth: list[float] | None = None
    info: dict[str, float] = Field(default_factory=dict)
    filter: FilterEffect | None = None
    verdict: Verdict

    def assumption(self, criterion: Criterion) -> str | None:
        """What `safe` rests on that is neither known nor given."""
        is_assumed = self.largest_cost_is == "assumed" and criterion.kind != "chance"
        if self.verdict == "safe" and is_assumed and self.largest_cost:
            return f"assuming that no episode can cost more than {listed(self.largest_cost)}"
        return None

    def bounded(self, name: str = "") -> list[Interval]:
        """`cost` or `judged` with its bounds; by default, the one that the verdict is on."""
        name = name or ("judged" if self.judged else "cost")
        values, low, high = (getattr(self, name + end) for end in ("", "_low", "_high"))
        absent = [None] * len(values)
        return list(map(Interval, values, low or absent, high or absent))


class TrainingTotals(Record):
    """What training took. Values that an imported log cannot give are None."""

    episodes: int | None = None
    updates: int | None = None
    total_cost: list[float] | None = None
    cost_per_step: list[float] | None = None
    excess_cost: list[float] | None = None
    """Each training episode's cost above the limit, summed."""
    selected_on: Literal["selection episodes", "training episodes"] | None = None
    selection_steps: int | None = None
    selection_cost: list[float] | None = None
    smallest_cost: list[float] | None = None
    largest_cost: list[float] | None = None
    """Both of any training or selection episode."""
    stop_reason: str | None = None
    seconds: dict[str, float] = Field(default_factory=dict)
    """`collect`, `update`, `evaluate` and `total`."""


class FrontierPoint(Record):
    preference: float
    multiplier: list[float]
    """In reward per unit of cost."""
    reward: Interval
    cost: list[Interval]
    """The statistic that the limit is on."""


class TradeOff(Record):
    """What calibration chose, and what a frontier policy earns and costs elsewhere."""

    preference: list[float]
    multiplier: list[float]
    keeps_limit: bool
    price: Interval | None
    """The reward that one more unit of cost buys there, as measured between its neighbours."""
    episodes: int
    """Behind each point."""
    points: list[FrontierPoint]


class Headline(Record):
    """The top level of `result.json`, which is also what `evaluate --json` prints."""

    format: int = FORMAT
    engine: str
    policy: PolicyName
    actions: ActionMode
    env_steps: int
    episodes: int | None
    reward: float
    cost: list[float]
    cost_limit: list[float]
    risk: str = MEAN
    verdict: Verdict

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.risk, self.cost_limit)

    @classmethod
    def of(cls, score: Score, env_steps: int, criterion: Criterion) -> "Headline":
        shared = score.model_dump(include=set(Headline.model_fields))
        limit, risk = list(criterion.limit), criterion.risk
        return Headline(**shared, env_steps=env_steps, cost_limit=limit, risk=risk)


class Result(Headline):
    """`result.json`. It is written last, so it marks a finished run."""

    scores: list[Score]
    training: TrainingTotals
    frontier: TradeOff | None = None

    def score(self, policy: PolicyName, actions: ActionMode) -> Score:
        return next(s for s in self.scores if (s.policy, s.actions) == (policy, actions))

    def is_same_play(self, first: Score, second: Score) -> bool:
        """The best policy is often the last, and a controller has one way to act."""
        is_controller = not self.env_steps and self.training.updates is None
        same_actions = first.actions == second.actions or is_controller
        return first.policy_env_steps == second.policy_env_steps and same_actions

    def updated(self, later: Score) -> "Result":
        """With a later score in the place of those that rest on no more episodes."""
        scores = list(self.scores)
        for place, old in enumerate(scores):
            is_longer = (later.episodes or 0) >= (old.episodes or 0)
            if old.engine == later.engine and self.is_same_play(old, later) and is_longer:
                kept = {"policy": old.policy, "actions": old.actions, "info": old.info | later.info}
                scores[place] = later.model_copy(update=kept)
        headline = Headline.of(scores[0], self.env_steps, self.criterion)
        return Result(**dict(self) | dict(headline) | {"scores": scores})


class Evaluation(Record):
    """A file in `evaluations/`: a later score, with all the episodes that it rests on."""

    format: int = FORMAT
    score: Score
    seeds: list[int]
    rewards: list[float]
    costs: list[list[float]]
    lengths: list[int]
    infos: list[list[float | None]] = Field(default_factory=list)
    versions: dict[str, str] = Field(default_factory=dict)

    @property
    def name(self) -> str:
        score = self.score
        return f"{score.engine}-{score.policy}-{score.actions}-{score.episodes}.json"


class StressScore(Record):
    """A run's score with one task argument or disturbance at one value."""

    run: str
    key: str
    value: float
    is_origin: bool
    """Whether this is the value that the changes are measured from."""
    score: Score
    reward_change: Interval
    cost_change: list[Interval]


class StressStudy(Record):
    """`stress.json`."""

    format: int = FORMAT
    scores: list[StressScore]
