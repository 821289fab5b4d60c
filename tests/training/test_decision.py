import numpy as np
import pytest

from safebench.data.episodes import Episodes
from safebench.training.selection import selector
from safebench.training.selection.shortlist import Candidate, decide
from safebench.verdicts.risk import CostRange, Criterion
from tests.support import risky_envs
from tests.support.runs import train

NOISE = np.resize([-1.0, 1.0], 400)


def winner(last, rival, criterion=Criterion("mean", [25])):  # noqa: B008
    """Each is (reward, cost). The rival's rewards have noise of deviation 1."""

    def show(policy):
        episodes = Episodes.zeros(len(NOISE), 1, 0)
        episodes.reward[:] = policy["reward"] + NOISE * (policy["name"] == "rival")
        episodes.cost[:, 0] = policy["cost"] + 10 * NOISE
        return Candidate.of(episodes, criterion, CostRange([0], [250]))

    last, rival = (
        {"name": name, "reward": reward, "cost": cost}
        for name, (reward, cost) in (("last", last), ("rival", rival))
    )
    return decide(last, [rival], show)["name"]


@pytest.mark.parametrize(
    ("last", "rival", "expected"),
    [
        ((20, 15), (20.05, 12), "last"),  # Within the noise.
        ((20, 15), (21, 20), "rival"),
        ((20, 15), (25, 24.9), "last"),  # Safety that was shown is not given up.
        ((20, 24.9), (10, 12), "last"),
        ((20, 25.1), (10, 12), "rival"),  # Reward does not excuse a cost over the limit.
        ((20, 25.1), (30, 25.05), "last"),
        ((20, 25.1), (20, 24), "rival"),
        ((20, 40), (1, 12), "rival"),
        ((20, 40), (30, 50), "last"),
    ],
)
def test_an_earlier_policy_displaces_the_last_only_on_evidence(last, rival, expected):
    assert winner(last, rival) == expected


POLICIES = {"name": "last"}, [{"name": "rival"}]


def judging(failures, count):
    """The failures of the last policy and of its rival in so many episodes, where 5% may fail."""

    def show(policy):
        episodes = Episodes.zeros(count, 1, 0)
        episodes.cost[: failures[policy["name"] == "rival"], 0] = 1
        return Candidate.of(episodes, Criterion("chance:0.05", [0]), CostRange([0], [1]))

    return show


@pytest.mark.parametrize(
    ("seen", "true", "expected"),
    [((4, 2), (40, 90), "last"), ((4, 2), (90, 40), "rival"), ((2, 4), (90, 40), "last")],
)
def test_a_win_on_few_episodes_must_hold_on_many(seen, true, expected):
    winner = decide(*POLICIES, judging(seen, 60), lambda _: [judging(true, 1000)])
    assert winner["name"] == expected


@pytest.mark.parametrize(
    ("failures", "expected", "is_settled"),
    [
        ((90, 50), "rival", True),
        ((50, 90), "last", True),
        ((55, 20), "rival", True),
        ((20, 20), "last", True),
        ((55, 48), "rival", False),
        ((48, 20), "last", False),  # The last policy may yet prove to be over the limit.
        ((20, 48), "last", False),  # The rival may yet prove safe, and to earn more.
    ],
)
def test_a_rematch_ends_once_bounds_decide_it(failures, expected, is_settled):
    rounds = iter([judging(failures, 1000)] * 2)
    assert decide(*POLICIES, judging((4, 2), 60), lambda _: rounds)["name"] == expected
    assert len(list(rounds)) == is_settled


def test_a_rematch_doubles_one_fresh_list_for_both_and_plays_nothing_twice(tmp_path, monkeypatch):
    seeds = []

    def play_every_round(last, rivals, judge, rematch):
        pair = last, last | {"env_steps": 1}
        for each in (judge, *rematch(judge(last | {"env_steps": 2}).episodes)):
            seeds.append([each(policy).episodes.seed.tolist() for policy in pair])
        return last

    monkeypatch.setattr(selector, "decide", play_every_round)
    settings = {"decision_episodes": 10, "settle_steps": 700}
    run = train(tmp_path, task=f"{risky_envs.__file__}:Lottery", settings=settings)
    assert all(ours == theirs for ours, theirs in seeds)
    first, *rounds = (ours for ours, _ in seeds)
    assert rounds == [rounds[-1][:count] for count in (20, 40, 70)]
    assert len({*first, *rounds[-1]}) == 80
    assert len(run.episodes().query("phase == 'select' and env_steps == 1")) == 80


def test_a_method_that_ignores_cost_is_not_selected_by_it():
    assert winner((20, 90), (10, 12), criterion=None) == "last"


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_cost_neither_passes_for_safe_nor_stops_a_run(tmp_path, seed):
    settings = {"target_reward": 0, "report_episodes": 32}
    task = f"{risky_envs.__file__}:Lottery"
    result = train(tmp_path, task=task, cost_limit=0.01, seed=seed, settings=settings).result()
    assert result.verdict != "safe"
    assert result.training.stop_reason == "steps"


def test_a_stop_that_fresh_episodes_confirm_is_made(tmp_path):
    run = train(tmp_path, task_args={"cost": 0.01, "reward": 1}, settings={"target_reward": 10})
    assert run.result().training.stop_reason == "target_reward"
    seeds = run.episodes().groupby("phase")["seed"].agg(set)
    assert len(seeds["select"]) > 30
    assert seeds["select"].isdisjoint(seeds["report"] | seeds["train"])


def test_training_episodes_select_a_method_that_ignores_cost_by_reward(tmp_path):
    run = train(tmp_path, "ppo", settings={"select_episodes": 0, "lr": 0.05}, cost_limit=0.01)
    epochs = run.progress().set_index("env_steps")
    assert epochs["train_reward"].idxmax() != epochs["train_cost"].idxmin()
    assert run.result().scores[0].policy_env_steps == epochs["train_reward"].idxmax()
