"""Changes to a run's settings and cost limit, scheduled or live: checked, and put in order."""

from collections.abc import Mapping, Sequence
from typing import Any

from safebench.algorithms.settings import Settings
from safebench.common.errors import UsageError, unknown_name
from safebench.runs.records import Change, RunConfig, RunRecord
from safebench.runs.results import Result
from safebench.verdicts.limits import ordered_limit

LIMIT = "cost_limit"


def checked_values(
    given: Mapping[str, Any], settings: Settings, constraints: Sequence[str]
) -> dict[str, Any]:
    """The values as they are recorded. One bad value refuses them all."""
    values = {key.replace("-", "_"): value for key, value in given.items()}
    limit = {LIMIT: ordered_limit(values.pop(LIMIT), constraints)} if LIMIT in values else {}
    changeable = [LIMIT, *settings.changeable()]
    for key in values:
        if key not in settings.offered():
            raise unknown_name("changeable setting", key, changeable)
        if key not in changeable:
            raise UsageError(
                f"{key} cannot change once a run has begun. These can: {', '.join(changeable)}."
            )
    changed = settings.from_user(settings.as_json() | values, "setting")
    return limit | {key: value for key, value in changed.as_json().items() if key in values}


def checked_schedule(settings: Settings, config: RunConfig) -> dict[str, dict[str, Any]]:
    """The `schedule` setting as it is recorded."""
    schedule, own = {}, list(config.training_criterion().limit)
    last_limit = own
    for step, given in sorted(settings.schedule.items()):
        if not 0 <= step < config.steps:
            raise UsageError(f"schedule: step {step} is outside a run of {config.steps} steps.")
        try:
            schedule[str(step)] = checked_values(given, settings, config.constraints)
        except UsageError as error:
            raise UsageError(f"schedule, at step {step}: {error}") from None
        last_limit = schedule[str(step)].get(LIMIT, last_limit)
    if last_limit != own:
        raise UsageError(
            f"schedule: it ends at cost limit {last_limit}, and must end at the run's own, "
            f"{own}, by which the run is judged."
        )
    return schedule


def all_changes(record: RunRecord) -> list[Change]:
    """In the order in which they apply. At one step, a live change overrides a scheduled one."""
    schedule = record.config.settings.get("schedule", {})
    scheduled = [Change(env_steps=int(step), values=values) for step, values in schedule.items()]
    return sorted([*scheduled, *record.changes], key=lambda change: change.env_steps)


def values_at(changes: Sequence[Change], env_steps: int) -> dict[str, Any]:
    return {k: v for c in changes if c.env_steps <= env_steps for k, v in c.values.items()}


def with_past_changes(record: RunRecord, env_steps: int) -> RunConfig:
    """The config of a run that goes on from this step, where past changes are first values."""
    config, values = record.config, values_at(all_changes(record), env_steps)
    rest = {at: v for at, v in config.settings.get("schedule", {}).items() if int(at) > env_steps}
    if any(LIMIT in later for later in rest.values()):
        rest.setdefault(str(env_steps), {LIMIT: values.pop(LIMIT, config.cost_limit)})
    return with_values(config, values | {"schedule": rest})


def with_values(config: RunConfig, values: Mapping[str, Any]) -> RunConfig:
    settings = config.settings | dict(values)
    limit = settings.pop(LIMIT, config.cost_limit)
    return config.model_copy(update={"settings": settings, LIMIT: limit})


def changes_to_repeat(record: RunRecord, result: Result) -> list[Change]:
    """A `stop_fn` is not kept with its run, so its decision is replayed instead."""
    stop = Change(env_steps=result.env_steps, stop="stop_fn")
    return [*record.changes, *[stop] * (result.training.stop_reason == stop.stop)]
