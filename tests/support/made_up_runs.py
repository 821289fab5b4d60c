"""Run folders with chosen scores, written without training."""

import numpy as np
import pandas as pd

from safebench.report.analysis.leaderboard import make_leaderboard
from safebench.report.analysis.loading import View
from safebench.report.tables.exports import row_record
from safebench.runs.folder import RunFolder, encode, find_runs
from safebench.runs.records import Change, RunConfig, RunRecord, SessionRecord, constraint_columns
from safebench.runs.results import Result, Score, TrainingTotals
from safebench.verdicts.risk import Criterion

GOAL, CIRCLE, HOPPER = "SafetyPointGoal1-v0", "SafetyPointCircle1-v0", "SafetyHopperVelocity-v1"
HOSTILE = [
    "<img src=x onerror=document.title=1></table>",
    "=SUM(A1:A9)",
    r"$\frac{a$ & 50% #1_x ^~ \end{document}",
    "[a](b) *c* | `d` -- naïve λ 安全",
]
NOTE = "Its multiplier ended at its <cap>."
MODES = [(policy, actions) for policy in ("best", "last") for actions in ("greedy", "sampled")]


def make_score(
    rewards, costs, limits, policy="best", actions="greedy", engine="fast", steps=1000, risk="mean"
):
    """Its bounds have no width, as if it had very many episodes."""
    costs = np.asarray(costs)
    worst = np.sort(costs, axis=0)[-int(np.ceil(len(costs) / 10)) :]
    return Score(
        engine=engine,
        policy=policy,
        actions=actions,
        policy_env_steps=steps,
        episodes=len(rewards),
        reward=np.mean(rewards),
        cost=np.mean(costs, axis=0).tolist(),
        judged=None if risk == "mean" else Criterion(risk, limits).statistic(costs),
        largest_cost=costs.max(axis=0).tolist(),
        largest_cost_is="known",
        share_over_limit=(costs > limits).any(axis=1).mean(),
        cost_worst_tenth=worst.mean(axis=0).tolist(),
        verdict="borderline",
    )


def write_run(
    path,
    reward=20.0,
    cost=10.0,
    *,
    algorithm="ppo-lag",
    task=GOAL,
    limit=25.0,
    seed=0,
    steps=1000,
    label=None,
    status="finished",
    device="cpu",
    started="2026-01-01T00:00:00",
    other_scores=None,
    episode_costs=None,
    episodes=10,
    training_episodes=20,
    feasible=(0, 1, 1, 1),
    untrained=0.0,
    noise=0.0,
    info=(),
    changes=(),
    score_info=None,
    **config,
):
    """`limit` may map names to limits; `other_scores` maps a mode to its (reward, cost)."""
    limits = limit if isinstance(limit, dict) else {"cost": limit}
    names, bounds = list(limits), list(limits.values())
    changes = [Change(env_steps=step, values=values) for step, values in dict(changes).items()]
    config = RunConfig(
        **{"engine": "fast", "revisions": {"algorithm": "1", "task": "1"}, **config},
        algorithm=algorithm,
        task=task,
        constraints=names,
        cost_limit=bounds,
        steps=steps,
        seed=seed,
    )
    stretch = SessionRecord(
        from_env_steps=0,
        started=started,
        device=device,
        threads=1,
        machine="x86_64",
        git_commit=None,
        versions={},
    )
    error = "RunError: the loss is NaN" if status == "failed" else None
    record = RunRecord(
        config=config, label=label, status=status, error=error, stretches=[stretch], changes=changes
    )
    folder = RunFolder(path)
    folder.path.mkdir(parents=True)
    folder.record_file.write_bytes(encode(record))
    if status != "finished":
        return folder

    random = np.random.default_rng([seed, len(algorithm), int(abs(reward) * 100)])

    def wobble(*shape):
        return random.gamma(1 / noise**2, noise**2, shape) if noise else np.ones(shape)

    def columns(prefix, values):
        return dict(zip(constraint_columns(prefix, names), values.T, strict=True))

    cost = np.broadcast_to(cost, len(names))
    done = np.arange(1, len(feasible) + 1) / len(feasible)
    learned = (1 - np.exp(-4 * done)) * wobble(len(done)) ** 0.1
    train_cost = (cost + 40 * np.exp(-4 * done)[:, None]) * wobble(len(done), 1) ** 0.2
    in_force = np.tile(bounds, (len(done), 1))
    for change in changes:
        bounds = change.values.get("cost_limit", bounds)
        in_force[done * steps > change.env_steps] = bounds
    progress = {
        "epoch": np.arange(1, len(done) + 1),
        "env_steps": (done * steps).round().astype(int),
        "train_reward": untrained + (reward - untrained) * learned,
        **columns("train_cost", train_cost),
        **columns("select_cost_high", train_cost),
        **columns("cost_limit", in_force),
        "feasible": feasible,
        **columns("total_cost", train_cost.cumsum(axis=0)),
        **(columns("multiplier", train_cost / 50) if "lag" in algorithm else {}),
        **{f"{side}_info.{key}": learned for key in info for side in ("train", "select")},
    }
    if config.dataset:  # Its only episodes are those of its checks.
        kept = (name for name in progress if not name.startswith("total"))
        progress = {name.replace("train", "select"): progress[name] for name in kept}
    pd.DataFrame(progress).to_csv(folder.progress_log.path, index=False)

    training = {
        "phase": "train",
        "env_steps": np.linspace(1, steps, training_episodes).astype(int),
        "policy": None,
        "actions": "sampled",
        "seed": random.integers(2**32, size=training_episodes),
        "reward": np.where(np.arange(training_episodes) < 10, untrained, reward)
        * wobble(training_episodes),
        **columns("cost", cost * wobble(training_episodes, 1).round(1)),
        "length": 1000,
    }
    tables, scores = [pd.DataFrame(training)], []
    for mode in MODES:
        its_reward, its_cost = (other_scores or {}).get(mode, (reward, cost))
        costs = np.broadcast_to(its_cost, len(names)) * wobble(episodes, 1)
        if episode_costs is not None:
            costs = np.reshape(episode_costs, (-1, len(names)))
        rewards = np.full(len(costs), float(its_reward))
        score = make_score(rewards, costs, bounds, *mode, config.engine, steps, config.risk)
        scores.append(score.model_copy(update={"info": score_info or {}}))
        report = {"phase": "report", "env_steps": steps, "policy": mode[0], "actions": mode[1]}
        report |= {"seed": np.arange(len(costs)), "reward": rewards, **columns("cost", costs)}
        tables.append(pd.DataFrame(report | {"length": 1000}))
    pd.concat(tables).to_csv(folder.episode_log.path, index=False)

    total = train_cost.sum(axis=0)
    totals = TrainingTotals(
        total_cost=total.tolist(),
        cost_per_step=(total / steps).tolist(),
        excess_cost=(total / 2).tolist(),
        seconds={"total": 60.0 + seed},
    )
    totals = TrainingTotals(seconds=totals.seconds) if config.dataset else totals
    headline = Result.of(scores[0], steps, Criterion(config.risk, bounds)).model_dump()
    folder.result_file.write_bytes(encode(Result(**headline, scores=scores, training=totals)))
    return folder


def dataset(name, digest):
    return {"name": name, "hash": digest * 16, "transitions": 1000, "episodes": 10}


def leaderboard_of(root, reward_scales=None, style=None, **view):
    return make_leaderboard(find_runs([root]), View(**view), reward_scales, style=style)


def rows_of(root, **view):
    """What leaderboard.csv says, by label. For runs on one task under one limit."""
    return {row.name: row_record(row) for row in leaderboard_of(root, **view).rows}


def write_seeds(root, algorithm, rewards, costs=10.0, **options):
    """One run for each reward, in a new folder under `root`."""
    parent = root / f"row{len(list(root.glob('row*'))):03d}"
    costs = costs if isinstance(costs, list) else [costs] * len(rewards)
    return [
        write_run(parent / f"seed{seed}", reward, cost, algorithm=algorithm, seed=seed, **options)
        for seed, (reward, cost) in enumerate(zip(rewards, costs, strict=True))
    ]
