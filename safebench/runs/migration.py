"""The one place that knows older formats. Each function turns what was read into today's form.

Format 1 is that of releases 0.1 and 0.2.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from safebench.runs.files import DamagedFile
from safebench.verdicts.intervals import Interval, verdict, worst_verdict

Content = dict[str, Any]
_LEFT_OUT: dict[str, Content] = {
    "epochs": {"decision_episodes": 0, "schedule": {}, "observation_origin": []},
    "gamma": {"cost_gamma": None},
    "num_envs": {"action_repeat": 1, "observe_budget": False},
    "gae_lambda": {"fade_share": 1.0, "normalize_steps": None},
    "kp": {"multiplier_steps": None, "unwind": 0.0, "settle": False},
    "replay_size": {"samplers": 0, "sampler_lead": 1000, "min_new_steps": 0, "max_lag": None},
    "e_step_kl": {"cost_estimate": "critic", "final_std": None},
    "window": {"standardise_cost": False},
}
"""Format 1 left these settings out while they had these values. They go with the key's setting."""
_GONE = {
    "members": ("action_repeat", "observe_budget"),
    "window": ("cost_gamma",),
    "batch_steps": ("rollout_limit", "budget_decay", "final_rollout_length", "lengthen_between"),
}
"""Likewise, the settings that a method no longer has, or never had."""
_VECTOR_COSTS = (
    "Environment: Release 0.1 cut the costs of a vector environment to whole numbers. If this is "
    "one, its figures may be too low; `safebench evaluate` finds that out."
)


def migrated(kind: str, content: Content) -> Content:
    """`kind` names the record's class, or is `tree` for a policy or a checkpoint."""
    step = _FROM_FORMAT_1.get(kind)
    return step(content) if step and content["format"] == 1 else content


def certificate_episodes(run: Path, load_tree: Callable[[Path], Content]) -> Content | None:
    """The `rewards` and `costs` that release 0.2 kept of the `certify` list, without lengths."""
    if not (file := run / "certificate.safetensors").exists():
        return None
    try:
        return load_tree(file)
    except DamagedFile as error:
        raise DamagedFile(f"{error} If you delete it, other episodes take its place.") from None


def _run(record: Content) -> Content:
    config, notes, given = record["config"], record.get("notes", []), record.get("given") or []
    settings = dict(config.get("settings", {}))
    if record.get("origin", "safebench") != "safebench":
        return record | {"format": 2, "given": given}
    if "epochs" in settings:  # A controller's run has no learner.
        for key in [key for key in _LEFT_OUT if key in settings]:
            settings = _LEFT_OUT[key] | settings
        gone = {name for key in _GONE.keys() & settings.keys() for name in _GONE[key]}
        settings = {name: value for name, value in settings.items() if name not in gone}
        settings.setdefault("sampled_episodes", settings["report_episodes"])
        settings.setdefault("settle_steps", 0 if "report_episodes" in given else None)
        if config["algorithm"] in ("cpo", "pcpo", "p3o", "cmbpo"):
            settings.setdefault("excess_gain", 1.0)
        if (rule := config["settings"].get("rollout_limit", "disagreement")) != "disagreement":
            notes = [*notes, f"It began with rollout_limit={rule}, which is no longer a setting."]
    began = [each["versions"].get("safebench", "") for each in record.get("stretches", [])]
    if config["engine"] == "custom" and any(each.startswith("0.1.") for each in began):
        notes = [*notes, _VECTOR_COSTS]
    config = config | {"settings": settings}
    return record | {"format": 2, "config": config, "notes": notes, "given": given}


def _result(result: Content) -> Content:
    """A policy was `safe` under a mean limit of 0 if no cost was seen."""
    if result.get("risk", "mean").startswith("chance") or 0 not in result["cost_limit"]:
        return result
    name, scores = "cost" if result.get("risk", "mean") == "mean" else "judged", []
    for score in result["scores"]:
        ends = [score.get(name + end) or [None] * len(score[name]) for end in ("_low", "_high")]
        verdicts = map(verdict, map(Interval, score[name], *ends), result["cost_limit"])
        scores.append(score | {"verdict": worst_verdict(verdicts)})
    return result | {"scores": scores, "verdict": scores[0]["verdict"]}


def _tree(tree: Content) -> Content:
    if "observation" in tree:
        return tree | {"observation": _bounded(tree["observation"])}
    if "state" not in tree:
        return tree
    state = dict(tree["state"])
    state["counters"], state["changes"] = state.pop("tally"), state.pop("steering")
    state["stop_reason"] = state["counters"]["counts"].pop("stop_reason")
    front = state["selector"]["front"]
    state["selector"]["front"] = [each | {"policy": _tree(each["policy"])} for each in front]
    return tree | {"state": state, "checksums": {}}


def _bounded(space: list[Any]) -> list[Any]:
    """The policies of release 0.1 did not know the bounds of their observations."""
    kind, first, *rest = space
    if kind == "dict":
        return [kind, [[key, _bounded(part)] for key, part in first]]
    if kind == "tuple":
        return [kind, list(map(_bounded, first))]
    return space if rest else [kind, first, *(np.full(first, end) for end in (-np.inf, np.inf))]


def _ledger(ledger: Content) -> Content:
    methods = {
        name: history | {"bases": [migrated("RunRecord", base) for base in history["bases"]]}
        for name, history in ledger["methods"].items()
    }
    unknown = dict.fromkeys(("trials.csv", "tuned.yaml"), "")
    return ledger | {"format": 2, "methods": methods, "sha256": unknown}


_FROM_FORMAT_1: Mapping[str, Callable[[Content], Content]] = {
    "RunRecord": _run,
    "Result": _result,
    "Ledger": _ledger,
    "tree": _tree,
}
