"""`safebench import`, on made-up logs that are laid out as each library lays out its own."""

import json

import pytest

from safebench.cli.main import main
from safebench.runs.folder import find_runs
from tests.support.made_up_runs import GOAL, leaderboard_of, rows_of, write_seeds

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
    config = {"task": GOAL, "seed": 0, "cost_limit": 25, "total_steps": 40000}
    files = {"progress.csv": SAFEPO_LOG, "config.json": json.dumps(config)}
    write(tmp_path / f"logs/{GOAL}/ppo_lag/seed-000-2026-01-01-00-00-00", files)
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
