"""The one place that knows older formats. Each function turns what was read into today's form.

Format 1 is that of releases 0.1 and 0.2.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.algorithms.on_policy.settings import OnPolicySettings
from safebench.algorithms.registry import METHODS
from safebench.algorithms.settings import MultiplierSettings, Settings
from safebench.runs.files import DamagedFile
from safebench.verdicts.intervals import Interval, verdict, worst_verdict

Content = dict[str, Any]
_BASES: dict[str, type[Settings]] = {
    "epochs": Settings,
    "gae_lambda": OnPolicySettings,
    "replay_size": OffPolicySettings,
    "first_multiplier": MultiplierSettings,
}
"""What a user's method derives from, by a setting that shows it. Its own code is not run here."""
_VECTOR_COSTS = (
    "Environment: Release 0.1 cut the costs of a vector environment to whole numbers. If this is "
    "one, its figures may be too low; `safebench evaluate` finds that out."
)


def migrated(kind: str, content: Content) -> Content:
    """`kind` names the record's class, or is `tree` for a policy or a checkpoint."""
    if content["format"] == 1 and kind in _FROM_FORMAT_1:
        content = _FROM_FORMAT_1[kind](content)
    return _with_todays_settings(content) if kind == "RunRecord" else content


def _with_todays_settings(record: Content) -> Content:
    """A setting that is newer than the run gets its default."""
    config = record["config"]
    settings, method = config.get("settings", {}), METHODS.get(config.get("algorithm"))
    if "epochs" not in settings or record.get("origin", "safebench") != "safebench":
        return record  # A controller's run has no learner, and another library's has its own.
    groups = [method.settings] if method else [_BASES[key] for key in _BASES if key in settings]
    defaults = {name: value for group in groups for name, value in group.first_values().items()}
    added = to_jsonable_python({name: defaults[name] for name in defaults if name not in settings})
    return record | {"config": config | {"settings": settings | added}}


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
    if "epochs" in settings:
        settings.setdefault("sampled_episodes", settings["report_episodes"])
        settings.setdefault("settle_steps", 0 if "report_episodes" in given else None)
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
    attributes = state["algorithm"]["_extra_state"]["attributes"]
    if "_integral" in attributes:  # The multiplier goes on from where its integral term stood.
        attributes["_first_multiplier"] = attributes.pop("_integral")
        del attributes["_multiplier"], attributes["_error"]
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
