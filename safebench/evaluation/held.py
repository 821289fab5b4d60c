"""All the episodes that a run's folder holds of one policy. Each counts towards its verdict."""

import numpy as np

from safebench.data import seeds
from safebench.data.episodes import Episodes
from safebench.runs.files import DamagedFile
from safebench.runs.folder import RunFolder
from safebench.runs.log_columns import as_numbers, read_columns
from safebench.runs.records import Evaluation, Result, RunConfig, Score, constraint_columns
from safebench.runs.trees import load_tree


def held_episodes(
    folder: RunFolder, config: RunConfig, result: Result, own: Score, engine: str
) -> tuple[Episodes, int]:
    """Those of the policy and actions behind `own`, and how far they go along the report list."""
    parts = [
        _evaluated(each, config)
        for each in folder.evaluations()
        if each.score.engine == engine and result.is_same_play(each.score, own)
    ]
    if engine == config.engine:
        parts.insert(0, _reported(folder, config, own))
        parts += _certifying(folder, config) if result.is_same_play(result.scores[0], own) else []
    found = Episodes.join([_none(config), *parts])
    found = found[np.sort(np.unique(found.seed, return_index=True)[1])]
    listed = seeds.episode_seeds(config.seed, "report", 0, len(found) + 1)
    reached = int(np.isin(listed, found.seed).argmin())
    # Any that lie beyond a gap will be played again.
    is_kept = np.isin(found.seed, listed[:reached]) | ~seeds.is_of(found.seed, "report")
    return found[is_kept], reached


def _none(config: RunConfig, count: int = 0) -> Episodes:
    blank = Episodes.zeros(count, len(config.constraints), len(config.settings["record_info"]))
    blank.info[:] = np.nan
    return blank


def _reported(folder: RunFolder, config: RunConfig, own: Score) -> Episodes:
    wanted = ("phase", "report"), ("policy", own.policy), ("actions", own.actions)
    if not (table := read_columns(folder.episode_log, *wanted)).get("seed"):
        return _none(config)
    seed, reward, length = as_numbers(table, ["seed", "reward", "length"], "episodes.csv").T
    found = _none(config, len(seed))
    found.cost[:] = as_numbers(
        table, constraint_columns("cost", config.constraints), "episodes.csv"
    )
    if not np.isfinite([seed, reward, length, found.cost.sum(axis=1)]).all():
        raise DamagedFile(f"{folder.episode_log.path} has a reported episode with a value missing.")
    found.seed[:], found.reward[:], found.length[:] = seed, reward, length
    if keys := config.settings["record_info"]:
        found.info[:] = as_numbers(table, [f"info.{key}" for key in keys], "episodes.csv")
    return found


def _evaluated(evaluation: Evaluation, config: RunConfig) -> Episodes:
    found = _none(config, len(evaluation.seeds))
    try:
        found.seed[:], found.reward[:] = evaluation.seeds, evaluation.rewards
        found.cost[:], found.length[:] = evaluation.costs, evaluation.lengths
        means = [evaluation.score.info.get(key) for key in config.settings["record_info"]]
        found.info[:] = np.array(evaluation.infos or means, float)
    except ValueError:
        raise DamagedFile(f"the lists in evaluations/{evaluation.name} differ in size.") from None
    return found


def _certifying(folder: RunFolder, config: RunConfig) -> list[Episodes]:
    """Release 0.2 played a list of its own for a certificate, and kept no lengths."""
    if not (file := folder.path / "certificate.safetensors").exists():
        return []
    try:
        kept = load_tree(file)
    except DamagedFile as error:
        raise DamagedFile(f"{error} If you delete it, other episodes take its place.") from None
    found = _none(config, len(kept["rewards"]))
    found.seed[:] = seeds.episode_seeds(config.seed, "certify", 0, len(found))
    found.reward[:], found.cost[:] = kept["rewards"], kept["costs"]
    return [found]
