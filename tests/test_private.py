"""Secrets and this machine's paths stay out of all that is meant to be shared."""

import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import safebench
from safebench.cli.main import main
from safebench.common.errors import RunError
from safebench.common.private import Redactor, redacted
from tests.support import far_envs
from tests.support.made_up_runs import rows_of, write_run
from tests.support.runs import MANY, contents, tiny, train

BOILER, SECRET = f"{far_envs.__file__}:Boiler", "sk-7f3a91c0"


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("api_key", SECRET, "<private>"),
        ("licenceToken", 20270102, "<private>"),
        ("db_password", "plain", "<private>"),
        ("credentials", {"user": "someone"}, {"user": "<private>"}),
        ("server", "postgres://me:pw@db/plant", "<private>"),
        ("table", "/home/some one/work/wear.csv", "<private>/wear.csv"),
        ("table", r"C:\Users\some.one\wear.csv", "<private>/wear.csv"),
        ("folders", ["/home/some.one", "logs"], ["<private>", "logs"]),
        ("table", "data/wear.csv", "data/wear.csv"),
        ("mode", "winter", "winter"),
        ("token_budget", 5000, 5000),
        ("spin", 3000, 3000),
    ],
)
def test_what_is_private(name, value, shown):
    assert redacted({name: value}) == {name: shown} == redacted({name: shown})


@given(st.lists(st.from_regex(r"[a-z]{4}\d{2}", fullmatch=True), min_size=2, unique=True))
def test_no_folder_of_a_path_stays_in_a_message(folders):
    path = "/" + "/".join(folders)
    for message in (f"cannot open {path}/x.csv: gone", f"at '{path} b/c' (log: {path})"):
        assert not any(folder in Redactor([]).text(message) for folder in folders)


def test_tasks_that_differ_only_in_a_private_value_stay_apart(tmp_path):
    for name in "ab":
        write_run(tmp_path / name, label=name, task_args={"table": f"/data/{name}/wear.csv"})
    shown = {name: row["task_args"] for name, row in rows_of(tmp_path).items()}
    assert shown == {"a": "table=<private 1>/wear.csv", "b": "table=<private 2>/wear.csv"}


def test_a_planted_secret_and_path_reach_nothing_that_is_shared(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    args = {"api_key": SECRET, "table": str(tmp_path / "wear.csv"), "mode": "winter"}
    run = train("runs/good", task=BOILER, task_args=args, cost_limit=20, max_cost=10, settings=MANY)
    with pytest.raises(RunError, match=SECRET):
        train("runs/bad", task=BOILER, task_args=args | {"fails": True})
    suite = {"algorithms": "ppo", "tasks": BOILER, "task_args": args, "cost_limits": 20}
    Path("suite.yaml").write_text(json.dumps(suite))
    for command in (
        "report runs --out shared/report",
        "bundle runs --suite suite.yaml --out paper.zip",
        "certify runs/good",
        "export runs/good --out shared/policy.onnx",
        "collect runs/good --episodes 2 --out shared/data.hdf5",
    ):
        assert main(command.split()) == 0
    assert "holds this code. Read it before you share it: far_envs.py" in capsys.readouterr().err
    zipfile.ZipFile("paper.zip").extractall("shared")
    shared = contents("shared") | {f: f.read_bytes() for f in run.path.glob("certificate.*")}
    for file, content in shared.items():
        for private in (SECRET, tmp_path.name, str(Path(far_envs.__file__).parent), "my logs/"):
            assert private.encode() not in content + bytes(file), file
    assert b"winter" in shared[run.path / "certificate.html"]
    assert b"cannot open" in shared[Path("shared/report/leaderboard.md")]

    assert main(["reproduce", "shared/paper/records/good", "--trust-code"]) == 2
    assert "api_key is private" in capsys.readouterr().err
    offline = tiny("offline", task=BOILER, task_args=args, dataset="shared/data.hdf5", steps=2)
    assert safebench.train(**offline | {"algo": "bc", "settings": {"report_episodes": 1}}).scores


def test_a_bundle_is_refused_if_a_file_of_the_users_holds_the_secret(tmp_path, capsys):
    train(tmp_path / "run", task=BOILER, task_args={"api_key": SECRET})
    (notes := tmp_path / "notes.txt").write_text(f"use {SECRET}")
    words = ["bundle", tmp_path / "run", "--include", notes, "--out", tmp_path / "paper.zip"]
    assert main(list(map(str, words))) == 2
    assert "notes.txt holds the value of api_key" in capsys.readouterr().err
    assert not (tmp_path / "paper.zip").exists()
