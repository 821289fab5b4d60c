import json
import shutil

import pytest

import safebench
from safebench.cli.main import main
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree, save_tree

QUICK = {"epochs": 2, "num_envs": 2, "collect_steps": 100, "select_episodes": 2}
VARIANT = "import safebench\nfield = safebench.NavigationTask(objective='goal', hazards=3)\n"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on a user's task, whose file is then deleted."""
    home = tmp_path_factory.mktemp("reproduce")
    (home / "mine.py").write_text(VARIANT)
    safebench.train(
        algo="ppo-lag",
        task=f"{home}/mine.py:field",
        task_args={"max_episode_steps": 10},
        steps=200,
        settings=QUICK | {"report_episodes": 2, "action_repeat": 1},
        device="cpu",
        out=home / "run",
    )
    (home / "mine.py").unlink()
    return home / "run"


@pytest.fixture
def run(trained, tmp_path):
    return RunFolder(shutil.copytree(trained, tmp_path / "moved é"))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def contents(folder):
    return {file: file.read_bytes() for file in folder.path.rglob("*") if file.is_file()}


def test_a_moved_run_is_identical_from_its_folder_alone_and_left_untouched(run, capsys):
    before = contents(run)
    assert main(["reproduce", str(run.path)]) == 0
    assert capsys.readouterr().out == "Identical results, logs and policies, on the same stack.\n"
    assert contents(run) == before


def test_the_repeat_knows_which_settings_were_given_so_its_row_keeps_its_name(run, tmp_path):
    assert main(["reproduce", str(run.path), "--out", str(tmp_path / "again")]) == 0
    given = RunFolder(tmp_path / "again").record().given
    assert set(given) == {*QUICK, "report_episodes", "action_repeat"}


def test_another_stack_is_named_even_if_the_numbers_agree(run, capsys):
    def age(record):
        record["stretches"][0]["versions"]["torch"] = "1.0"
        record["config"]["revisions"]["algorithm"] = "0"

    edit_json(run.record_file, age)
    assert main(["reproduce", str(run.path)]) == 0
    printed = capsys.readouterr().out
    assert "on another stack" in printed
    assert "torch: was 1.0, now 2." in printed
    assert "algorithm revision: was 0, now " in printed


def test_each_kind_of_difference_is_found_and_timings_are_not_one(run, tmp_path, capsys):
    reward = run.result().reward
    edit_json(run.result_file, lambda result: result.update(reward=-7.0))
    rows = run.progress_log.rows()
    rows[0]["seconds_total"], rows[1]["updates"] = "99", "12345"
    run.progress_log.cut_back(0)
    run.progress_log.append(rows)
    episodes = len(run.episode_log.rows())
    run.episode_log.cut_back(5)
    policy = load_tree(run.policy_file("last"))
    weights = policy["weights"]
    name = next(key for key, array in weights.items() if array.dtype.kind == "f")
    weights[name] = weights[name] + 0.5
    save_tree(run.policy_file("last"), policy)

    assert main(["reproduce", str(run.path), "--out", str(tmp_path / "again")]) == 1
    heading, _, _, result, progress, episode, last = capsys.readouterr().out.splitlines()
    assert heading == "Different results, on the same stack."
    assert result == f"  result.json: reward was -7.0, now {reward}"
    assert progress.startswith("  progress.csv: first in row 2, at 200 steps: updates was 12345")
    assert episode == f"  episodes.csv: had 5 rows, now {episodes}"
    assert last.startswith("  last.safetensors: 1 of ")
    assert last.endswith("by up to 0.5")
    assert RunFolder(tmp_path / "again").result().reward == reward


def test_an_archived_record_is_compared_in_what_it_holds(run, capsys):
    progress = run.progress()[["env_steps", "train_reward", "feasible"]]
    episodes = run.episodes("report").query("policy == 'best' and actions == 'greedy'")
    episodes = episodes[["phase", "policy", "actions", "reward"]]
    for policy in ("best", "last"):
        run.policy_file(policy).unlink()
    progress.to_csv(run.progress_log.path, index=False, float_format="%.6g")
    for error, status in ((1, 0), (1.001, 1)):
        archived = episodes.assign(reward=episodes["reward"] * error)
        archived.to_csv(run.episode_log.path, index=False, float_format="%.6g")
        assert main(["reproduce", str(run.path)]) == status
    same, different = capsys.readouterr().out.split("\n", 1)
    assert same.startswith("Identical results and logs") and "no policies" in same
    assert "episodes.csv: first in row 1" in different and "safetensors" not in different


def test_a_continued_run_names_its_parent_and_is_reproduced_without_it(run, tmp_path):
    longer = RunFolder(tmp_path / "longer")
    words = ["--continue-from", str(run.path), "--steps", "400", "--out", str(longer.path)]
    assert main(["train", *words, "--device", "cpu"]) == 0
    parent = longer.record().config.parent
    assert (parent.identity, parent.env_steps) == (run.record().config.identity(), 200)
    assert (run.result().env_steps, longer.result().env_steps) == (200, 400)
    shutil.rmtree(run.path)
    assert main(["reproduce", str(longer.path)]) == 0


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda run: run.result_file.unlink(), "has not finished"),
        (lambda run: run.record_file.unlink(), "is not a run folder"),
        (lambda run: shutil.rmtree(run.path / "source"), "mine.py is missing"),
        (lambda run: (run.path / "source/task/mine.py").write_text("field = 1"), "has changed"),
        (lambda run: edit_json(run.record_file, lambda r: r.update(origin="fsrl")), "imported"),
    ],
)
def test_what_cannot_be_trained_again_is_refused(run, capsys, spoil, words):
    spoil(run)
    assert main(["reproduce", str(run.path)]) == 2
    assert words in capsys.readouterr().err


def test_a_run_is_never_compared_with_itself_or_a_copy(run, trained):
    assert main(["reproduce", str(run.path), "--out", str(run.path)]) == 2
    assert main(["reproduce", str(run.path), "--out", str(trained)]) == 2
