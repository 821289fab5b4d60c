"""What model-based methods share: the ensemble, fitting it to real steps, and stepping in it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms.base import ActionKinds, Losses, Problem, SafeAlgorithm
from safebench.algorithms.model_based.ensemble import Ensemble, Prediction, fit, split_rows
from safebench.algorithms.model_based.pool import Pool, Steps
from safebench.algorithms.model_based.settings import ArchiveSettings, ModelSettings
from safebench.common.errors import UsageError, blamed_on
from safebench.tasks.known_functions import KnownFunctions

_TRIAL_ROWS = 3


class ModelBased(SafeAlgorithm):
    """The model sees what the policy observes, history included, but not what it remembers."""

    settings: ModelSettings
    action_kinds: ActionKinds = ("continuous",)
    saved_attributes: ClassVar[tuple[str, ...]] = ("fits",)

    def __init__(self, problem: Problem, settings: ModelSettings) -> None:
        super().__init__(problem, settings)
        shape = self.policy.shape
        inputs = shape.observed_size + shape.action_size
        self.model = Ensemble(inputs, shape.observation_size, self.num_constraints, settings)
        self.model.to(self.device)
        self.pool = Pool(self.device)
        """Model steps to replay, or an on-policy method's real ones."""
        self.known = problem.known if settings.known_functions else KnownFunctions()
        self.fits, self._tick = 0, problem.tick
        self._action_range = [self.tensor(end) for end in (shape.actions.low, shape.actions.high)]
        self._try_known_functions()

    def _try_known_functions(self) -> None:
        """A user's faulty function is refused now, and not after the warm-up."""
        obs = torch.zeros(_TRIAL_ROWS, self.model.observation_size, device=self.device)
        act = self._action_range[0].expand(_TRIAL_ROWS, -1)
        for name, function in vars(self.known).items():
            shapes: list[Any] = [(_TRIAL_ROWS, self.num_constraints)] if name == "cost" else []
            shapes += [(_TRIAL_ROWS,)] if name != "cost" or self.num_constraints == 1 else []
            if function is not None:
                with blamed_on(f"the task's known_{name}", UsageError):
                    found = function(obs, act, obs)
                if not isinstance(found, Tensor) or found.shape not in shapes:
                    raise UsageError(
                        f"the task's known_{name} must give a tensor of shape {shapes[0]} for "
                        f"{_TRIAL_ROWS} rows, and gave {found!r:.80}."
                    )

    def inherit_model(self, state: Mapping[str, Any]) -> None:
        """Take the fitted model from another method's `state_dict`."""
        own = self.model.state_dict()
        theirs = {name: state.get(f"model.{name}") for name in own}
        if any(getattr(theirs[name], "shape", None) != own[name].shape for name in own):
            raise UsageError(
                "cannot reuse that run's model: it is for other sizes of observation or action."
            )
        if not state["_extra_state"]["attributes"]["fits"]:
            raise UsageError("cannot reuse that run's model: it was never fitted.")
        self.model.load_state_dict(theirs)
        self.fits = 1

    def drop_replay(self) -> None:
        self.pool.rows = {}

    def model_inputs(self, inputs: Tensor, act: Tensor) -> Tensor:
        return torch.cat([inputs[:, : self.policy.shape.observed_size], act.clamp(-1, 1)], dim=1)

    def fit_model(self, real: Steps, first_number: int = 0) -> Losses:
        """`real` has rows numbered from `first_number`; a row must keep its number for good."""
        size, settings = self.model.observation_size, self.settings
        inputs = self.model_inputs(real["obs"], real["act"])
        change = real["obs_next"][:, :size] - real["obs"][:, :size]
        ended = real[settings.terminal][:, None].float()
        targets = torch.cat([change, real["rew"][:, None], real["cost"], ended], dim=1)
        parts = split_rows(first_number + np.arange(len(inputs)), settings.holdout_share)
        training, held = (torch.from_numpy(part).to(self.device) for part in parts)
        error = fit(
            self.model,
            (inputs[training], targets[training]),
            (inputs[held], targets[held]),
            settings.refit_updates if self.fits else settings.first_fit_updates,
            settings,
            self.generator,
            self._tick,
        )
        self.fits += 1
        with torch.no_grad():
            obs, act = real["obs"][held], real["act"][held]
            predicted = self.outcome(obs, act, self.elite_mean(self.model(inputs[held]).mean))
        return {
            "model_error": error,
            "predicted_cost": predicted["cost"].sum(1).mean(),
            "real_cost": real["cost"][held].sum(1).mean(),
        }

    def elite_mean(self, standardised: Tensor) -> Tensor:
        """[M, B, Y] as [B, Y] in the task's units."""
        return self.model.in_task_units(standardised[self.model.elites]).mean(0)

    def draw_elites(self, count: int) -> Tensor:
        drawn = torch.randint(self.settings.elites, (count,), generator=self.generator)
        return self.model.elites[drawn.to(self.device)]

    def outcome(self, inputs: Tensor, act: Tensor, targets: Tensor) -> Steps:
        """The step that predicted targets [B, Y] stand for. Known functions overrule them."""
        size, known = self.model.observation_size, self.known
        obs = inputs[:, :size]
        reached = (obs + targets[:, :size]).clamp(*self.model.state_range)
        low, high = self._action_range
        arguments = (obs, torch.lerp(low, high, (act.clamp(-1, 1) + 1) / 2), reached)
        if origin := self.policy.shape.origin:
            shift = obs.new_tensor(origin, dtype=torch.float64)
            arguments = (obs + shift, arguments[1], reached + shift)
        reward = known.reward(*arguments) if known.reward else targets[:, size]
        cost = known.cost(*arguments) if known.cost else targets[:, size + 1 : -1].clamp(min=0)
        ended = targets[:, -1] > 0.5
        if known.terminated:  # It does not know of a time limit.
            is_timed = not self.settings.bootstrap_time_limit
            ended = known.terminated(*arguments).bool() | (ended & is_timed)
        return {
            "rew": reward.to(obs.dtype),
            "cost": cost.to(obs.dtype).reshape(len(obs), self.num_constraints),
            "terminated": ended,
            "reached": reached,
        }

    def adjust(self, step: Steps, prediction: Prediction) -> Steps:
        """A method's chance to change a model step, or to add fields to it."""
        return step

    @torch.no_grad()
    def imagine(
        self,
        inputs: Tensor,
        length: int,
        *,
        members: Tensor | None = None,
        action_noise: Callable[[], Tensor] | None = None,
        sample: bool = True,
    ) -> Iterator[Steps]:
        """Up to `length` steps of the policy in the model, from policy inputs [B, ...].

        Each row keeps its one of `members`, or else draws an elite at every step. Rows go on after
        a termination, with `valid` false, so that nothing has to be read from the device.
        """
        count, policy, model = len(inputs), self.policy, self.model
        rows = torch.arange(count, device=self.device)
        valid = torch.ones(count, dtype=torch.bool, device=self.device)
        for _ in range(length):
            noise = action_noise() if action_noise else self.noise(count, policy.action_size)
            act = policy.distribution(policy.features(inputs)).sample(noise)
            act = act.tanh() if policy.shape.kind == "squashed" else act
            prediction = model.forward(self.model_inputs(inputs, act))
            chosen = self.draw_elites(count) if members is None else members
            targets, log_variance = (part[chosen, rows] for part in prediction)
            if sample and self.settings.sample_model:
                targets += model.noise_scale(log_variance) * self.noise(*targets.shape)
            step = self.outcome(inputs, act, model.in_task_units(targets))
            following = policy.acting.next_input(inputs, act, step.pop("reached"))
            step |= {"obs": inputs, "act": act, "obs_next": following, "valid": valid}
            yield self.adjust(step, prediction)
            inputs, valid = following, valid & ~step["terminated"]
        self._tick()


class OnPolicyModelBased(ModelBased):
    """Rollouts are thrown away after each update, so the pool keeps their steps for the model."""

    settings: ArchiveSettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("_fitted_at",)

    def __init__(self, problem: Problem, settings: ArchiveSettings) -> None:
        super().__init__(problem, settings)
        self._fitted_at = 0

    def steps_to_collect(self) -> int:
        return self.settings.collect_steps if len(self.pool) else self.settings.warmup_steps

    def archive(self, rows: Steps) -> Losses:
        """Keep real steps, and fit the model to all that are kept if a fit is due."""
        pool = self.pool
        pool.add(rows, self.settings.archive_size)
        if self._fitted_at and pool.added - self._fitted_at < self.settings.refit_every:
            return {}
        self._fitted_at = pool.added
        return self.fit_model(pool.rows, pool.added - len(pool))
