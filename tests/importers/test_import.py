"""`safebench import`, on made-up logs that are laid out as each library lays out its own."""

import json
import re
from random import Random

import pytest

from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.importers.reading import RunMetadata, read_run
from safebench.runs.folder import find_runs
from tests.support.made_up_runs import GOAL, leaderboard_of, rows_of, write_seeds
from tests.support.runs import contents

# From the second row on, the cost limit follows the steps, and has no header.
FSRL_LOG = """\
Steps update/cum_cost train/reward train/cost loss/lagrangian test/reward test/cost \
update/duration update/remaining_epoch
20000 500.0 1.5 40.5 0.25 2.5 30.0 50.5 2.0
40000 25.0 900.0 6.5 31.5 0.75 7.5 20.0 99.5 1.0
60000 25.0 1200.0 11.5 22.5 1.25 12.5 10.0 150.5 0.0
""".replace(" ", "\t")
FSRL_CONFIG = """\
task: SafetyPointGoal1Gymnasium-v0
cost_limit: 25
seed: {seed}
prefix: ppol
name: ppol-{seed}a3f
hidden_sizes: !!python/tuple [128, 128]
"""
OMNISAFE_LOG = """\
Metrics/EpRet,Metrics/EpCost,Train/Epoch,TotalEnvSteps,Time/Total,Metrics/LagrangeMultiplier
nan,nan,0.0,2048.0,10.5,
8.5,33.0,1.0,4096.0,21.5,0.036
"""
SAFEPO_LOG = """\
Metrics/EpRet,Metrics/EpCost,Metrics/EvalEpRet,Train/TotalSteps,Train/LagragianMultiplier,Time/Total
2.0,50.0,99.0,20000,0.0,30.0
9.0,24.0,99.0,40000,0.5,32.0
"""


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def fsrl(root, seed=10, log=FSRL_LOG, config=FSRL_CONFIG):
    files = {"progress.txt": log} | ({"config.yaml": config.format(seed=seed)} if config else {})
    write(root / f"logs/fsrl{seed}", files)


def omnisafe(root, seed=0, log=OMNISAFE_LOG, **changes):
    config = {
        "seed": seed,
        "algo": "PPOLag",
        "env_id": GOAL,
        "train_cfgs": {"total_steps": 5000, "device": f"cuda:{seed}"},
        "algo_cfgs": {"steps_per_epoch": 2048},
        "logger_cfgs": {"log_dir": f"/runs/{seed}"},
        "lagrange_cfgs": {"cost_limit": 25.0},
    }
    files = {"progress.csv": log, "config.json": json.dumps(config | changes)}
    write(root / f"logs/PPOLag-{{{GOAL}}}/seed-{seed:03d}", files)


def safepo(root, log=SAFEPO_LOG, **changes):
    config = {"task": GOAL, "seed": 0, "cost_limit": 25, "total_steps": 40000}
    files = {"progress.csv": log, "config.json": json.dumps(config | changes)}
    write(root / f"logs/{GOAL}/ppo_lag/seed-000-2026-01-01-00-00-00", files)


def run_import(root, *flags):
    return main(["import", str(root / "logs"), "--out", str(root / "runs"), *flags])


def imported(root):
    (run,) = find_runs([root / "runs"])
    return run


def test_fsrls_shifted_columns_are_put_back(tmp_path):
    fsrl(tmp_path)
    assert run_import(tmp_path) == 0
    progress = imported(tmp_path).progress()
    assert progress["train_cost"].tolist() == [40.5, 31.5, 22.5]
    assert progress["multiplier"].tolist() == [0.25, 0.75, 1.25]
    row = rows_of(tmp_path / "runs")["ppo-lag (fsrl)"]
    assert (row["task"], row["origin"], row["policy"]) == (GOAL, "fsrl", "last")
    assert (row["reward"], row["cost"], row["sampled_cost"], row["seconds"]) == (
        12.5,
        10,
        22.5,
        150.5,
    )
    unknowable = (
        "share_over_limit",
        "cost_worst_tenth",
        "total_cost",
        "steps_to_feasible",
        "steps",
    )
    assert [row[column] for column in unknowable] == [None] * 5


def test_safepo_is_named_by_its_folder_and_its_seconds_add_up(tmp_path):
    safepo(tmp_path)
    assert run_import(tmp_path) == 0
    row = rows_of(tmp_path / "runs")["ppo-lag (safepo)"]
    assert (row["reward"], row["cost"], row["actions"], row["seconds"]) == (9, 24, "sampled", 62)


def test_seeds_are_pooled_and_each_library_is_ranked_apart(tmp_path, capsys):
    for seed in (0, 1):
        fsrl(tmp_path, seed)
        omnisafe(tmp_path, seed)
    assert run_import(tmp_path) == 0
    write_seeds(tmp_path / "runs", "cpo", [1.0, 2.0], 90.0)
    rows = rows_of(tmp_path / "runs")
    assert [(name, row["rank"], row["seeds"]) for name, row in rows.items()] == [
        ("cpo", 1, 2),
        ("ppo-lag (fsrl)", 1, 2),
        ("ppo-lag (omnisafe)", 1, 2),
    ]
    assert main(["report", str(tmp_path / "runs"), "--out", str(tmp_path / "report")]) == 0
    assert "imported from omnisafe: last logged training episodes" in capsys.readouterr().out


def test_an_unfinished_log_counts_as_planned_until_it_is_imported_whole(tmp_path):
    omnisafe(tmp_path, log=OMNISAFE_LOG[:-20])
    assert run_import(tmp_path) == 0
    assert "unfinished" in leaderboard_of(tmp_path / "runs").left_out[0].reason
    omnisafe(tmp_path)
    for _ in range(2):
        assert run_import(tmp_path) == 0
        assert imported(tmp_path).progress()["env_steps"].tolist() == [2048, 4096]
    assert (imported(tmp_path).result().reward, imported(tmp_path).result().cost) == (8.5, [33])


@pytest.mark.parametrize(("threshold", "finished"), [(7, True), (8, False)])
def test_fsrls_early_stop_is_a_finished_run(tmp_path, threshold, finished):
    log = "".join(FSRL_LOG.splitlines(keepends=True)[:3])
    fsrl(tmp_path, log=log, config=f"{FSRL_CONFIG}reward_threshold: {threshold}\n")
    assert run_import(tmp_path) == 0
    assert imported(tmp_path).is_finished() == finished


def test_flags_fill_in_only_what_the_files_lack(tmp_path, capsys):
    fsrl(tmp_path, config=None)
    assert run_import(tmp_path) == 2
    assert "give --algo, --task, --seed." in capsys.readouterr().err
    assert run_import(tmp_path, "--algo=sacl", "--task=Mine-v0", "--seed=3", "--cost-limit=5") == 0
    config = imported(tmp_path).record().config
    assert (config.algorithm, config.seed, config.cost_limit) == ("sac-lag", 3, [25])


@pytest.mark.parametrize(
    "resave",
    [
        lambda log: "\ufeff" + log.replace("\n", "\r\n"),
        lambda log: log.encode("utf-16"),
        lambda log: log.rstrip(),
        lambda log: "My run\n\n" + log.replace("\n", "\n\t\t\n"),
        lambda log: log.replace("\t", ";").replace(".", ",").replace("\n", ";\n"),
        lambda log: '"' + log.replace("\t", '", "').replace("\n", '"\n"')[:-1],
    ],
)
def test_a_log_saved_again_gives_the_same_run(tmp_path, resave):
    fsrl(tmp_path)
    assert run_import(tmp_path) == 0
    fsrl(tmp_path / "again", log=resave(FSRL_LOG))
    assert run_import(tmp_path / "again") == 0
    assert imported(tmp_path / "again").result() == imported(tmp_path).result()


NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"log": FSRL_LOG.replace("\t25.0", "\t7.0")}, "7.0, is not the cost limit, 25"),
        ({"log": FSRL_LOG.replace("\t25.0", "\t25.0\t1")}, "line 3 of progress.txt has 11 values"),
        ({"log": FSRL_LOG.replace("31.5", "high")}, "'high' where a number belongs"),
        ({"log": FSRL_LOG.replace("60000", "100")}, "do not rise at line 4"),
        ({"log": FSRL_LOG.replace("12.5", "nan")}, "no finite reward"),
        ({"log": FSRL_LOG.partition("\n")[0]}, "has no rows"),
        ({"log": "a,b\n1,2\n"}, "has no column of steps"),
        ({"config": "seed: !!python/object/apply:os.getpid []"}, "cannot read config.yaml"),
        ({"config": NESTED_ALIASES}, "expands to more than"),
        ({"config": FSRL_CONFIG.replace("{seed}", "ten")}, "'seed' cannot be 'ten'"),
    ],
)
def test_a_bad_log_is_named_and_does_not_stop_the_others(tmp_path, capsys, files, message):
    fsrl(tmp_path, **files)
    assert run_import(tmp_path) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
    omnisafe(tmp_path)
    assert run_import(tmp_path) == 1
    assert imported(tmp_path).record().origin == "omnisafe"


def test_names_in_a_config_cannot_lead_out_of_the_folder(tmp_path):
    omnisafe(tmp_path, env_id="../../x", algo="..")
    assert run_import(tmp_path) == 0
    assert imported(tmp_path).record().config.task == "../../x"


def figures(file):
    run = read_run(file, RunMetadata())
    names = ("env_steps", "train_reward", "train_cost", "select_reward", "select_cost")
    return [[row.get(name) for name in names] for row in run.progress], run


def made_up_log(library, random):
    """A log with three rows of random figures in random columns, and those figures."""
    names = {
        fsrl: ["train/reward", "train/cost", "test/reward", "test/cost", "loss/lagrangian"],
        omnisafe: ["Metrics/EpRet", "Metrics/EpCost", "Metrics/TestEpRet", "Metrics/TestEpCost"],
        safepo: ["Metrics/EpRet", "Metrics/EpCost"],
    }[library]
    steps = {fsrl: "Steps", omnisafe: "TotalEnvSteps", safepo: "Train/TotalSteps"}[library]
    header = random.sample([*names, "Time/Total"], len(names) + 1)
    header.insert(0 if library is fsrl else random.randint(0, len(header)), steps)
    header += ["update/env_step"] * (library is fsrl and random.random() < 0.5)
    lines, truth = [header], []
    for epoch in (1, 2, 3):
        row = {name: round(random.uniform(1, 99), 2) for name in header}
        row |= {steps: 2048 * epoch, "update/env_step": 2048.0 * epoch}
        cells = [str(row[name]) for name in header]
        lines.append([cells[0], *["25.0"] * (library is fsrl and epoch > 1), *cells[1:]])
        truth.append([row[steps], *(row[name] for name in names[:4]), None, None][:5])
    separator, end = "\t" if library is fsrl else ",", random.choice(["\n", "\r\n"])
    return "".join(separator.join(line) + end for line in lines), truth


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("library", [fsrl, omnisafe, safepo])
def test_a_log_cut_at_any_byte_gives_its_whole_rows_or_is_refused(tmp_path, library, seed):
    log, truth = made_up_log(library, Random(seed))
    library(tmp_path, log=log)
    (file,) = tmp_path.rglob("progress.*")
    _, whole = figures(file)
    for size in range(len(log) + 1):
        file.write_bytes(log[:size].encode())
        ended = max(len(re.findall("\r\n|\r|\n", log[:size])) - 1, 0)
        try:
            rows, run = figures(file)
        except UsageError as refusal:
            assert not ended and re.search("has no (rows|column)|is empty", str(refusal))
            continue
        # A row that is cut inside its last value may count, without that value.
        assert rows in (truth[:ended], truth[: ended + 1]) and run.key == whole.key
        for row, true_row in zip(run.progress, whole.progress, strict=False):
            assert all(value in (None, true_row[name]) for name, value in row.items())


@pytest.mark.parametrize("line_end", ["", "\n", "\t\t\n"])
def test_a_cut_fsrl_row_that_fits_the_header_is_left_out_until_it_is_whole(
    tmp_path, capsys, line_end
):
    fsrl(tmp_path, log=FSRL_LOG.rpartition("\t")[0] + line_end)
    assert run_import(tmp_path) == 0
    assert "line 4 of progress.txt may be cut short" in capsys.readouterr().err
    assert imported(tmp_path).progress()["select_reward"].tolist() == [2.5, 7.5]
    assert not imported(tmp_path).is_finished()
    fsrl(tmp_path)
    assert run_import(tmp_path) == 0
    assert imported(tmp_path).result().reward == 12.5


@pytest.mark.parametrize("ends_in_steps", [False, True])
def test_fsrl_rows_that_were_all_trimmed_to_the_header_are_refused(tmp_path, capsys, ends_in_steps):
    """A spreadsheet shows their last value in a column without a name, which invites deleting."""
    rows = [line.split("\t") for line in FSRL_LOG.splitlines()]
    if ends_in_steps:
        rows = [[*row, row[0].replace("Steps", "update/env_step")] for row in rows]
    fsrl(tmp_path, log="".join("\t".join(row[: len(rows[0])]) + "\n" for row in rows))
    assert run_import(tmp_path) == 2
    assert "their columns are shifted" in capsys.readouterr().err


def test_fsrl_rows_without_the_stray_limit_are_read_as_they_stand(tmp_path):
    fsrl(tmp_path, log=FSRL_LOG.replace("\t25.0", ""))
    assert run_import(tmp_path) == 0
    assert imported(tmp_path).result().reward == 12.5


def test_importing_again_repairs_a_wrong_or_damaged_result(tmp_path):
    fsrl(tmp_path)
    assert run_import(tmp_path) == 0
    file = imported(tmp_path).result_file
    right = file.read_text()
    for wrong in (right.replace("12.5", "702.0"), right[:40]):
        file.write_text(wrong)
        assert run_import(tmp_path) == 0
        assert file.read_text() == right


@pytest.mark.parametrize("total", [5000, 10**6])
@pytest.mark.parametrize("missing", [2, 20])
def test_an_older_copy_of_a_log_replaces_nothing(tmp_path, capsys, total, missing):
    omnisafe(tmp_path, train_cfgs={"total_steps": total})
    assert run_import(tmp_path) == 0
    before = contents(tmp_path / "runs")
    omnisafe(tmp_path, log=OMNISAFE_LOG[:-missing], train_cfgs={"total_steps": total})
    assert run_import(tmp_path) == 0
    assert contents(tmp_path / "runs") == before
    assert "a longer copy" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("20000", "20,000", "',' may be a thousands separator"),
        ("40000", "40.000", "'.' may be a thousands separator"),
        ("60000", "1 060 000", "' ' may be a thousands separator"),
        ("60000", "60,000.00", "',' may be a thousands separator"),
        ("12.5", "1,250", "'1,250', but the table has points"),
    ],
)
def test_digits_that_may_be_grouped_are_refused(tmp_path, capsys, old, new, message):
    fsrl(tmp_path, log=FSRL_LOG.replace(old, new))
    assert run_import(tmp_path) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("algo", "flags", "ours", "limit"),
    [
        ("IPO", [], "ipo", 10),
        ("OnCRPO", [], "crpo", 10),
        ("PPOLag", [], "ppo-lag", 25),
        ("Mine", ["--cost-limit=10"], "mine", 10),
    ],
)
def test_of_two_limits_in_a_config_the_algorithms_own_counts(tmp_path, algo, flags, ours, limit):
    omnisafe(tmp_path, algo=algo, algo_cfgs={"cost_limit": 10})
    assert run_import(tmp_path, *flags) == 0
    config = imported(tmp_path).record().config
    assert (config.algorithm, config.cost_limit) == (ours, [limit])


def test_no_limit_is_guessed_and_no_flag_is_ignored_in_silence(tmp_path, capsys):
    omnisafe(tmp_path, algo="Mine", algo_cfgs={"cost_limit": 10})
    assert run_import(tmp_path) == 2
    assert "algo_cfgs.cost_limit is 10; give" in capsys.readouterr().err
    omnisafe(tmp_path)
    assert run_import(tmp_path, "--cost-limit=5") == 0
    assert "--cost-limit 5.0 was not used" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lengths", "epochs", "finished"),
    [((100, 100), 7, True), ((100, 100), 8, False), ((90, 100), 7, True), ((90, 100), 8, False)],
)
def test_safepos_epochs_without_a_row_still_count(tmp_path, lengths, epochs, finished):
    """At 40 steps an epoch, episodes of 100 steps end in epochs 3, 5 and 8."""
    log = "Metrics/EpRet,Metrics/EpCost,Metrics/EpLen,Train/Epoch,Train/TotalSteps,Time/Total\n"
    log += f"1,2,{lengths[0]},3,240,10\n1,2,{lengths[1]},5,400,20\n"
    safepo(tmp_path, log, steps_per_epoch=80, num_envs=2, total_steps=80 * epochs)
    assert run_import(tmp_path) == 0
    assert imported(tmp_path).progress()["seconds_total"].tolist() == [30, 70]
    assert imported(tmp_path).is_finished() == finished


def test_logs_behind_a_link_are_found(tmp_path):
    fsrl(tmp_path / "disk")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/linked").symlink_to(tmp_path / "disk")
    assert run_import(tmp_path) == 0


def test_a_log_of_a_users_own_task_is_imported_and_bundled(tmp_path):
    safepo(tmp_path, task="env.py:make")
    assert run_import(tmp_path) == 0
    assert imported(tmp_path).record().config.task == "env.py:make"
    assert main(["bundle", str(tmp_path / "runs"), "--out", str(tmp_path / "all.zip")]) == 0
