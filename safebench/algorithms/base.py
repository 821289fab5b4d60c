"""What every algorithm has: a policy, settings, limits, and state that can be saved whole."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike
from tianshou.algorithm.algorithm_base import Algorithm, TrainingStats
from torch import Tensor, nn

from safebench.algorithms import derived_cost
from safebench.algorithms.adam import Adam
from safebench.algorithms.encoder import Encoder
from safebench.algorithms.offline.settings import OfflineSettings
from safebench.algorithms.policy import SafePolicy
from safebench.algorithms.registry import HELD_AND_MASKED, require_actions
from safebench.algorithms.runner import StepRunner
from safebench.algorithms.settings import Settings
from safebench.common.errors import UsageError
from safebench.data import seeds
from safebench.data.buffer import CostBuffer
from safebench.data.episodes import Episodes
from safebench.policy.acting import PolicyShape, describe_actions
from safebench.tasks.custom.environments import has_masks
from safebench.tasks.hosted.actions import ActionKind, ActionLayout
from safebench.tasks.hosted.observations import Flattener
from safebench.tasks.known_functions import KnownFunctions
from safebench.verdicts.limits import CostLimits
from safebench.verdicts.risk import MEAN

ActionKinds = tuple[ActionKind, ...]
Losses = dict[str, Tensor]
"""Scalars to log, left on the device."""

_CAP_MEMORY, _GREEDY_MEMORY = 0.9, 0.98
_MARGIN_EPISODES = 16
_NORMALIZING_SHARE = 0.25
"""Of the run, after which observation statistics stop changing."""


@dataclass(frozen=True)
class Problem:
    observation_size: int
    action_space: spaces.Space
    limits: CostLimits
    seed: int
    device: torch.device
    steps: int = 1_000_000
    """The run's budget, which paces a multiplier."""
    known: KnownFunctions = field(default_factory=KnownFunctions)
    tick: Callable[[], None] = lambda: None
    """For long work to call now and then, as a sign of life."""
    masked: bool = False
    """Whether the task says at each step which actions are barred."""
    observation_space: spaces.Space | None = None
    """As the task gives it, if that is no flat `Box`."""

    @property
    def observations(self) -> Flattener:
        flat = spaces.Box(-np.inf, np.inf, (self.observation_size,))
        return Flattener(flat if self.observation_space is None else self.observation_space)

    @property
    def actions(self) -> ActionKind:
        return ActionLayout(self.action_space).kind

    @staticmethod
    def of(
        envs: VectorEnv,
        cost_limit: ArrayLike,
        seed: int = 0,
        device: str = "cpu",
        steps: int = 1_000_000,
    ) -> "Problem":
        """For an algorithm that you build and step yourself. Give one limit for each cost."""
        size = spaces.flatdim(envs.single_observation_space)
        limits = CostLimits(np.ravel(cost_limit).astype(float))
        actions, masked = envs.single_action_space, has_masks(envs)
        given: Any = {"masked": masked, "observation_space": envs.single_observation_space}
        return Problem(size, actions, limits, seed, torch.device(device), steps, **given)


@dataclass(kw_only=True)
class UpdateStats(TrainingStats):
    losses: dict[str, float]

    def get_loss_stats_dict(self) -> dict[str, float]:
        return self.losses

    @staticmethod
    def read_back(losses: Losses) -> "UpdateStats":
        """In one read from the device. A user's method may give plain numbers too."""
        tensors = {k: v.detach().float() for k, v in losses.items() if isinstance(v, Tensor)}
        values = torch.stack(list(tensors.values())).tolist() if tensors else []
        read = losses | dict(zip(tensors, values, strict=True))
        return UpdateStats(losses={name: float(value) for name, value in read.items()})

    def merged(self, losses: Losses, **figures: float) -> "UpdateStats":
        return UpdateStats(losses=self.losses | self.read_back(losses).losses | figures)


class SafeAlgorithm(Algorithm):
    """Modules, buffers and optimisers are saved with a checkpoint, as are `saved_attributes`."""

    settings_class: ClassVar[type[Settings]]
    single_constraint: ClassVar[bool] = False
    action_kinds: ActionKinds = ("continuous",)
    ignores_cost: ClassVar[bool] = False
    """For a user's baseline to say so. Its best policy is then chosen by reward alone."""
    traceable: ClassVar[bool] = True
    """Whether its steps keep the rules in `runner`. A user's class has to say so itself."""
    counts_every_break: ClassVar[bool] = False
    """Whether every costly step breaks a `chance` limit of 0 anew. Critics do not see whether an
    episode has broken it before, so a policy that always does would seem to do so for free."""
    annealing_share: ClassVar[float] = 0.9
    """Of the run, over which noise falls."""
    saved_attributes: ClassVar[tuple[str, ...]] = (
        "episode_cost",
        "episode_length",
        "cost_quantile",
        "_recent_costs",
        "_at_cap",
        "_greedy_advantage",
    )
    """Names of attributes that hold numbers or NumPy arrays. A subclass lists only its own."""

    policy: SafePolicy
    settings: Settings

    def __init_subclass__(cls) -> None:
        """The type that a subclass gives `settings` is its `settings_class` by default."""
        declared = inspect.get_annotations(cls).get("settings")
        if isinstance(declared, type) and "settings_class" not in vars(cls):
            cls.settings_class = declared
        if not cls.__module__.startswith("safebench."):
            cls.traceable = vars(cls).get("traceable", False)

    def __init__(self, problem: Problem, settings: Settings) -> None:
        if len(settings.observation_origin) not in (0, problem.observation_size):
            raise UsageError(f"observation_origin needs {problem.observation_size} values.")
        require_actions(type(self).__name__, self.action_kinds, problem.actions)
        if problem.masked and settings.action_repeat > 1:
            raise UsageError(HELD_AND_MASKED)
        budgets: dict[str, Any] = {"budgets": len(problem.limits.limit) * settings.observe_budget}
        encoder, leaves = self._new_encoder(problem, settings), problem.observations.leaves
        images = [leaf.columns for leaf in leaves if leaf.is_image and encoder]
        shape = PolicyShape(
            observation_size=problem.observation_size,
            action_space=describe_actions(problem.action_space),
            hidden=settings.hidden,
            activation=settings.activation,
            normalize_obs=settings.normalize_obs,
            origin=settings.observation_origin,
            history=settings.history,
            changes=settings.observe_changes,
            action_repeat=settings.action_repeat,
            masked=problem.masked,
            encoded=encoder.size if encoder else 0,
            images=tuple((each.start, each.stop) for each in images),
            **budgets | self.policy_options(problem, settings),
        )
        has_own_inputs = shape.encoding or "model_hidden" in settings.offered()
        if encoder and (has_own_inputs or isinstance(settings, OfflineSettings)):
            raise UsageError("a model-based or offline method, or fcsrl, cannot take an encoder.")
        super().__init__(policy=SafePolicy(shape, encoder).to(problem.device))
        self._observations = problem.observations
        self.settings, self.limits, self.device = settings, problem.limits, problem.device
        self.runner = StepRunner(self)
        self.num_constraints = len(self.limits.threshold)
        gammas = [settings.gamma] + [settings.cost_discount] * self.num_constraints
        self.discounts = self.tensor(np.array(gammas))
        """γ [S]: for reward, then for each cost."""
        self.progress = 0.0
        """The share of the step budget that was used before the data of this update."""
        self.episode_cost: np.ndarray | None = None
        """J_c [C]: of the latest episodes; None until one has ended."""
        self.episode_length = 1.0
        """In decisions."""
        # On the CPU, so that the draws are the same on every device.
        self.generator = torch.Generator().manual_seed(seeds.torch_seed(problem.seed, "updates"))
        self._lasting: dict[str, Tensor] = {}
        self._rates: list[tuple[Adam, str]] = []
        self._at_cap = 0.0
        self._greedy_advantage = np.zeros(self.num_constraints)
        self.cost_quantile = np.zeros(len(self.limits.limit))
        """t [C] of `derived_cost`, under a `cvar` limit."""
        self._recent_costs = np.zeros((0, len(self.limits.limit)))
        self.follow_margin()
        SafeAlgorithm.follow_limit(self)  # An override needs state that does not exist yet.

    def policy_options(self, problem: Problem, settings: Any) -> dict[str, Any]:
        """The fields of `PolicyShape` that the method decides, `kind` among them."""
        raise NotImplementedError(f"{type(self).__name__} must define policy_options")

    def make_encoder(self, space: spaces.Space) -> nn.Module | None:
        """A new module from a batch of standardised observations to [B, size], for each network."""
        return None

    def _new_encoder(self, problem: Problem, settings: Settings) -> Encoder | None:
        if type(self).make_encoder is SafeAlgorithm.make_encoder:
            return None
        space = problem.observations.space
        return Encoder(lambda: self.make_encoder(space), space, settings.history)

    def features_of(self, observations: Sequence[Any]) -> Tensor:
        """[B, inputs] of observations as the task gives them, each at the start of an episode."""
        rows = self._observations.rows(list(map(self._observations.pack, observations)))
        allowed = np.ones((len(rows), self.policy.shape.mask_size))
        inputs = self.policy.actor().first_input(np.hstack([rows, allowed]))
        return self.policy.features(self.tensor(inputs))

    def observe_episodes(self, episodes: Episodes) -> None:
        """Called before an update whenever training episodes have ended since the last one."""
        limits, count = self.limits, episodes.cost.shape[1]
        if count != len(limits.limit):
            raise UsageError(f"the task has {count} cost(s), and {len(limits.limit)} limit(s).")
        if not len(episodes := self.representative(episodes)):
            return
        costs = episodes.cost
        if limits.criterion.kind == "cvar":
            self._recent_costs = derived_cost.remembered(self._recent_costs, costs, limits)
            self.cost_quantile = derived_cost.tracked_quantile(self._recent_costs, limits)
        elif self.settings.cost_margin is None:
            self._recent_costs = np.concatenate([self._recent_costs, costs])[-_MARGIN_EPISODES:]
        self.follow_margin()
        self.episode_length = float(np.ceil(episodes.length / self.settings.action_repeat).mean())
        greedy_excess = self._greedy_advantage * self.episode_length
        latest = self.cost_statistic(episodes) + greedy_excess
        if limits.risk != MEAN and self.episode_cost is not None:
            latest = derived_cost.smoothed(self.episode_cost, latest, len(episodes), limits)
        self.episode_cost = latest

    def observe_greedy_advantage(self, advantage: Tensor) -> None:
        """How much more [C] a greedy choice costs than a sampled one, which J_c then includes.

        Its peak is kept, because the greedy choice flips back and forth between updates. Of two
        options the greedy one is drawn at least half the time, so half the target is room enough.
        """
        kept = _GREEDY_MEMORY * self._greedy_advantage
        most = self.limits.target / 2 / self.episode_length
        self._greedy_advantage = np.maximum(kept, advantage.numpy(force=True)).clip(max=most)

    def representative(self, episodes: Episodes) -> Episodes:
        """Those of some training episodes that were played with the run's limit in mind."""
        return episodes

    def row_multipliers(self, multiplier: Tensor, batch: Any) -> Tensor:
        """[B, C] for the rows of a minibatch or a rollout, or [C] if they share one."""
        return multiplier

    def weight_of_price(self) -> np.ndarray:
        """[C]: the multiplier at which a unit of cost weighs as much as a unit of reward."""
        return np.ones(self.num_constraints)

    def multiplier_cap(self, steps: float) -> float:
        """The largest under which the learner still follows reward, after so many steps."""
        return np.inf

    def steps_behind(self, episodes: Episodes) -> float:
        """How much of the budget these episodes stand for."""
        return float(episodes.length.sum())

    def observe_inputs(self, inputs: Tensor) -> None:
        """The statistics stop changing early in a run, because their drift moves the policy too."""
        self.policy.observe(inputs, frozen=self.progress >= _NORMALIZING_SHARE)

    def annealed(self, first: float, final: float) -> float:
        """The noise that the schedule gives now."""
        return first + (final - first) * min(self.progress / self.annealing_share, 1)

    def cost_statistic(self, episodes: Episodes) -> np.ndarray:
        """J_c [C]: what the method holds to its target."""
        return derived_cost.episode_totals(episodes.cost, self.limits, self.cost_quantile).mean(0)

    @property
    def counts_breaks(self) -> bool:
        is_chance = self.limits.criterion.kind == "chance"
        return self.counts_every_break and is_chance and not self.limits.limit.any()

    def costs(self, steps: Mapping[str, Tensor], rows: Any = ...) -> Tensor:
        """What the method learns from in the place of these stored steps' costs."""
        limits, cost = self.limits, steps["cost"][rows]
        if self.counts_breaks:
            return (cost > 0).any(-1, keepdim=True).float()
        if limits.risk == MEAN:
            return cost
        edge = self.cost_quantile if limits.criterion.kind == "cvar" else limits.limit
        return derived_cost.step_costs(cost, steps["spent"][rows], limits, self.tensor(edge))

    def follow_margin(self) -> None:
        fixed, limits = self.settings.cost_margin, self.limits
        limits.margin = limits.margin_for(self._recent_costs) if fixed is None else fixed

    def follow_limit(self) -> None:
        """Give a policy that observes its budget the present one."""
        if self.policy.shape.budgets:
            self.policy.budget.copy_(self.tensor(self.limits.limit * (1 - self.limits.margin)))

    def observe_rows(self, buffer: CostBuffer, rows: int) -> None:
        """Called after each collection into replay, with the number of rows that it added."""

    def create_trainer(self, params: Any) -> NoReturn:
        raise UsageError(
            "Tianshou's trainers know nothing of cost: they would leave the multiplier at 0 and "
            "select by reward alone. Use safebench.train, or a loop round a CostCollector."
        )

    def renew_policy_copies(self) -> None:
        """The policy was loaded from another run, so networks that began as its copies follow."""

    def drop_replay(self) -> None:
        """Called when training ends: forget stored steps, which the last checkpoint leaves out."""

    def multiplier(self) -> np.ndarray | None:
        """The weights [C] that costs now have, if the method has such."""
        return None

    def cost_excess(self) -> np.ndarray:
        """(J_c - target) per step [C]. Before any episode has ended, neither room nor excess."""
        if self.episode_cost is None:
            return np.zeros(self.num_constraints)
        return (self.episode_cost - self.limits.target) / self.episode_length

    def cost_room(self) -> np.ndarray:
        """[C]: what an episode may total of the cost that the critics learn."""
        return self.limits.target - self.cost_quantile[: self.num_constraints]

    def note_cap(self, at_cap: Any) -> None:
        """Record where the weight of a cost was at its cap for the latest episodes."""
        over = self.episode_cost is not None and self.episode_cost > self.limits.threshold
        self._at_cap += (1 - _CAP_MEMORY) * (float(np.any(at_cap & over)) - self._at_cap)

    @property
    def sat_at_cap(self) -> bool:
        """Whether cost has lately been over its limit with no more weight to put on it."""
        return self._at_cap > 0.5

    def add_optimizer(self, module: nn.Module, rate_setting: str) -> Adam:
        """Adam on `module`, which moves to the device, at the rate of the named setting."""
        learned = [each for each in module.to(self.device).parameters() if each.requires_grad]
        optimizer = Adam(learned, self.settings.max_grad_norm)
        optimizer.set_rate(getattr(self.settings, rate_setting))
        self._optimizers.append(optimizer)  # Tianshou saves these with the state.
        self._rates.append((optimizer, rate_setting))
        return optimizer

    @property
    def decay(self) -> float:
        """The factor on step sizes, which falls linearly over the run."""
        return 1 - self.progress * (1 - self.settings.final_lr_share)

    def apply_rates(self) -> None:
        for optimizer, name in self._rates:
            optimizer.set_rate(getattr(self.settings, name) * self.decay)

    def noise(self, *shape: int) -> Tensor:
        return self.runner.noise(shape)

    def tensor(self, values: np.ndarray) -> Tensor:
        if self.runner.is_tracing:
            raise UsageError(
                f"{type(self).__name__} makes a tensor from an array within a step, where a trace "
                "would freeze it. Fill a `lasting` tensor before the step."
            )
        return torch.from_numpy(values.astype(np.float32)).to(self.device)

    def lasting(self, name: str, values: np.ndarray) -> Tensor:
        """As `tensor`, but a name always gives the same one, so that a traced step follows it."""
        fresh = self.tensor(values)
        return self._lasting.setdefault(name, fresh).copy_(fresh)

    def get_extra_state(self) -> dict[str, Any]:
        owners = (vars(parent) for parent in type(self).__mro__)
        names = [name for owner in owners for name in owner.get("saved_attributes", ())]
        attributes = {name: getattr(self, name) for name in names}
        return {"attributes": attributes, "generator": self.generator.get_state()}

    def set_extra_state(self, state: Mapping[str, Any]) -> None:
        self.generator.set_state(state["generator"])
        for name, value in state["attributes"].items():
            setattr(self, name, value)
        self.follow_margin()
