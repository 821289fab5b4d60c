"""The commands that a row offers."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from safebench.cli.main import main
from safebench.cli.options import parse_assignments
from safebench.planning.plan import plan_run
from safebench.report.build import write_report
from safebench.report.page.commands import repeat_commands, train_command
from safebench.report.style import ReportStyle
from safebench.runs.folder import find_runs
from tests.support.made_up_runs import GOAL, dataset, leaderboard_of, write_seeds

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("run", find_runs([Path(__file__).parents[1] / "golden/records"])[:3])
def test_the_command_of_an_older_record_gives_its_settings(run):
    config = run.record().config
    words = shlex.split(train_command(config, {}))
    settings = parse_assignments("--set", words[words.index("--set") + 1 :])
    planned = plan_run(algo=config.algorithm, task=config.task, settings=settings).config
    assert planned.settings.items() >= config.settings.items()


def test_no_command_is_offered_that_would_need_a_missing_dataset(tmp_path):
    write_seeds(tmp_path, "bc", [1.0], dataset=dataset("mine.hdf5", "a"))
    ((purpose, text),) = repeat_commands(leaderboard_of(tmp_path).rows[0])
    assert "without the dataset mine.hdf5: they lack source/dataset/dataset.hdf5" in purpose
    assert text == ""


@pytest.mark.slow
def test_commands_copied_from_the_page_repeat_the_runs(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "one_change.py", "mine.py")
    shared = f"--task {GOAL} --task-arg max_episode_steps=20 --cost-limit hazards=3 --steps 400"
    shared += " --seed 7 --set hidden=[8] epochs=2 select_episodes=2 report_episodes=4"
    for words in (
        f"train --algo mine.py:CautiousPPO {shared} num_envs=2 lr=1e-5 --out 'runs/-a b'",
        "collect 'runs/-a b' --episodes 4 --out data.hdf5",
        f"train --algo bc {shared} --dataset data.hdf5 --out runs/offline",
    ):
        assert main(shlex.split(words)) == 0
    originals = find_runs(["runs"])
    report = write_report(originals, tmp_path / "report", style=ReportStyle(plots=()))
    Path("mine.py").unlink()
    Path("data.hdf5").unlink()

    page, copied = visit(report.page.parent), []
    for index in range(2):
        page.get_by_role("link", name="Overview").click()
        page.locator(".matrix td a").nth(index).click()
        expect(page.get_by_role("button", name="Copy")).to_have_count(2)
        for button in page.locator(".row:visible .copy").all():
            button.click()
            expect(button).to_have_text("Copied")
            copied.append(page.evaluate("navigator.clipboard.readText()"))
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = "\n".join(copied)
    said = subprocess.check_output(["sh", "-ec", script], cwd="runs", env=variables, text=True)
    assert said.count("Identical results, logs and policies") == 2

    def scores(runs):
        return {run.record().config.identity(): run.result().scores for run in runs}

    assert scores(find_runs(["runs/repeat"])) == scores(originals)


WORDS = st.sampled_from(["none", "None", "nULL", "10k", "1e3", "08", "Off", "#f00", "a #b", ""])
WORDS |= st.text(max_size=6)


@given(WORDS | st.lists(WORDS, max_size=2) | st.dictionaries(st.just("k"), WORDS))
def test_a_command_gives_back_the_text_of_an_argument(value):
    config = plan_run(algo="cpo", task=GOAL).config.model_copy(update={"task_args": {"a": value}})
    words = shlex.split(train_command(config, {}))
    assert parse_assignments("--task-arg", [words[words.index("--task-arg") + 1]]) == {"a": value}
