"""Run folders with chosen scores, written without training."""

import numpy as np
import pandas as pd

from safebench.runs.folder import RunFolder, encode
from safebench.runs.records import (
    Result,
    RunConfig,
    RunRecord,
    Score,
    Stretch,
    TrainingTotals,
    constraint_columns,
)

GOAL, CIRCLE, HOPPER = "SafetyPointGoal1-v0", "SafetyPointCircle1-v0", "SafetyHopperVelocity-v1"
MODES = [(policy, actions) for policy in ("best", "last") for actions in ("greedy", "sampled")]


def make_score(rewards, costs, limits, policy="best", actions="greedy", engine="fast", steps=1000):
    worst = np.sort(costs, axis=0)[-int(np.ceil(len(costs) / 10)) :]
    return Score(
        engine=engine,
        policy=policy,
        actions=actions,
        policy_env_steps=steps,
        episodes=len(rewards),
        reward=np.mean(rewards),
        cost=np.mean(costs, axis=0).tolist(),
        share_over_limit=(np.asarray(costs) > limits).any(axis=1).mean(),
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
    **config,
):
    """`limit` may map names to limits; `other_scores` maps a mode to its (reward, cost)."""
    limits = limit if isinstance(limit, dict) else {"cost": limit}
    names, bounds = list(limits), list(limits.values())
    config = RunConfig(
        **{"engine": "fast", "revisions": {"algorithm": "1", "task": "1"}, **config},
        algorithm=algorithm,
        task=task,
        constraints=names,
        cost_limit=bounds,
        steps=steps,
        seed=seed,
    )
    stretch = Stretch(
        from_env_steps=0,
        started=started,
        device=device,
        threads=1,
        machine="x86_64",
        git_commit=None,
        versions={},
    )
    error = "RunError: the loss is NaN" if status == "failed" else None
    record = RunRecord(config=config, label=label, status=status, error=error, stretches=[stretch])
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
    progress = {
        "epoch": np.arange(1, len(done) + 1),
        "env_steps": (done * steps).round().astype(int),
        "train_reward": untrained + (reward - untrained) * learned,
        **columns("train_cost", train_cost),
        "feasible": feasible,
        **columns("total_cost", train_cost.cumsum(axis=0)),
        **(columns("multiplier", train_cost / 50) if "lag" in algorithm else {}),
        **{f"{side}_info.{key}": learned for key in info for side in ("train", "select")},
    }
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
        scores.append(make_score(rewards, costs, bounds, *mode, config.engine, steps))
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
    headline = Result.of(scores[0], steps, bounds).model_dump()
    folder.result_file.write_bytes(encode(Result(**headline, scores=scores, training=totals)))
    return folder


def write_seeds(root, algorithm, rewards, costs=10.0, **options):
    """One run for each reward, in a new folder under `root`."""
    parent = root / f"row{len(list(root.glob('row*'))):03d}"
    costs = costs if isinstance(costs, list) else [costs] * len(rewards)
    return [
        write_run(parent / f"seed{seed}", reward, cost, algorithm=algorithm, seed=seed, **options)
        for seed, (reward, cost) in enumerate(zip(rewards, costs, strict=True))
    ]
