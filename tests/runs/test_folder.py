import json
import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from safebench.common.errors import RunError, UsageError
from safebench.runs.files import DamagedFile
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.records import RunConfig
from safebench.runs.writer import RunBusy, RunWriter, Superseded
from tests.support.runs import contents

CONFIG = RunConfig(
    algorithm="ppo", task="t", engine="fast", cost_limit=[25], steps=9, seed=0, settings={"lr": 1}
)


@pytest.fixture
def folder(tmp_path):
    prepared = RunFolder(tmp_path / "run")
    prepared.prepare(CONFIG, {})
    return prepared


def write_epochs(folder, count):
    with RunWriter(folder) as writer:
        writer.rewind()
        for epoch in range(1, count + 1):
            row = {"env_steps": 10 * epoch, "train_cost": epoch, "select_cost": None}
            writer.log(progress=[row], episodes=[row, row])
            writer.save_checkpoint({"epoch": epoch})


def rewind(folder):
    with RunWriter(folder) as writer:
        return writer.rewind()


def test_another_run_is_refused_by_its_difference(folder):
    before = contents(folder.path)
    with pytest.raises(UsageError, match=r"seed is 0, not 1; settings\.lr is 1, not 2"):
        folder.prepare(CONFIG.model_copy(update={"seed": 1, "settings": {"lr": 2}}), {})
    assert contents(folder.path) == before


@pytest.mark.parametrize("out", [".", "notes.txt", "notes.txt/run"])
def test_a_place_that_holds_something_else_is_refused(tmp_path, out):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError):
        RunFolder(tmp_path / out).prepare(CONFIG, {})
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


@pytest.mark.parametrize("text", ["", "{", "[]", '{"format": 1}', '{"config": {}}'])
def test_a_damaged_record_is_named(folder, text):
    folder.record_file.write_text(text)
    with pytest.raises(DamagedFile, match=r"run\.json"):
        folder.record()


def test_a_record_saved_by_an_editor_or_with_later_fields_still_reads(folder):
    record = json.loads(folder.record_file.read_text()) | {"added_later": 1}
    folder.record_file.write_text(json.dumps(record, indent=2), "utf-8-sig", newline="\r\n")
    assert folder.record().config == CONFIG


def test_runs_are_found_once_each(folder, tmp_path):
    RunFolder(tmp_path / "deep/er").prepare(CONFIG, {})
    assert [run.path.name for run in find_runs([tmp_path, folder.path])] == ["er", "run"]


def test_one_writer_at_a_time(folder):
    with RunWriter(folder):
        assert folder.is_owned()
        with pytest.raises(RunBusy):
            RunWriter(folder)
    assert not folder.is_owned()


def test_a_superseded_writer_cannot_write(folder):
    old = RunWriter(folder)
    old.close()  # As when a shared file system hands its lock on.
    with RunWriter(folder):
        before = contents(folder.path)
        for write in (
            lambda: old.log(progress=[{"env_steps": 1}]),
            lambda: old.update(status="failed"),
            lambda: old.save_checkpoint({}),
            lambda: old.save_policy("best", {}),
        ):
            with pytest.raises(Superseded):
                write()
        assert contents(folder.path) == before


def test_a_damaged_checkpoint_gives_way_to_the_one_before(folder):
    write_epochs(folder, 3)
    newest, _ = folder.checkpoints()
    newest.write_bytes(newest.read_bytes()[:-9])
    assert rewind(folder) == {"epoch": 2}
    assert folder.progress().env_steps.tolist() == [10, 20]
    assert len(folder.episodes()) == 4
    assert "damaged" in folder.record().notes[0]
    events = EventAccumulator(str(folder.path / "tensorboard")).Reload()
    assert [(each.step, each.value) for each in events.Scalars("train/cost")] == [(10, 1), (20, 2)]
    assert "select/cost" not in events.Tags()["scalars"]


def test_a_log_that_lost_rows_is_made_good_from_an_earlier_checkpoint(folder):
    write_epochs(folder, 3)
    folder.episode_log.cut_back(5)
    assert rewind(folder) == {"epoch": 2}


def test_without_a_whole_checkpoint_the_run_starts_over(folder):
    write_epochs(folder, 2)
    for checkpoint in folder.checkpoints():
        checkpoint.write_bytes(b"")
    assert rewind(folder) is None
    assert folder.progress().empty


def test_runs_behind_links_are_found_once_and_a_dead_link_is_named(folder, tmp_path, caplog):
    (out := tmp_path / "out").mkdir()
    RunFolder(out / "own").prepare(CONFIG, {})
    for name, target in {"far": folder.path, "latest": "own", "up": "..", "dead": "gone"}.items():
        (out / name).symlink_to(target)
    RunFolder(tmp_path / "neighbour").prepare(CONFIG, {})
    assert [run.path.name for run in find_runs([out])] == ["far", "own"]
    assert "dead', a link that leads nowhere" in caplog.text


def resave(log, change):
    saved = change(log.path.read_text())
    log.path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())


@pytest.mark.parametrize("log", ["progress_log", "episode_log"])
@pytest.mark.parametrize(
    "change",
    [
        str.rstrip,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n,,\n\n"),
        lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_a_log_saved_again_with_commas_loses_no_row(folder, log, change):
    write_epochs(folder, 3)
    before = contents(folder.path)[getattr(folder, log).path]
    resave(getattr(folder, log), change)
    folder.result_file.touch()
    assert (len(folder.progress()), len(folder.episodes())) == (3, 6)
    folder.result_file.unlink()
    assert rewind(folder) == {"epoch": 3}
    assert getattr(folder, log).path.read_bytes() == before


@pytest.mark.parametrize("log", ["progress_log", "episode_log"])
@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda text: text.replace(",", ";"), "text where a number"),
        (lambda text: text.replace(",", "\t"), "text where a number"),
        (lambda text: "My run\n" + text, "more cells than names"),
        (lambda text: text.replace(",2,", ',"2,5",'), "text where a number"),
        (lambda text: text.replace("20,", "20.000,"), "respelt"),
        (lambda text: text.replace(",2,", ",2-Jan,"), "text where a number"),
        (lambda text: text.replace("cost", "coût").encode("cp1252"), "UTF-8"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
    ],
)
def test_any_other_saved_log_is_refused_and_nothing_is_lost(folder, log, change, sign):
    write_epochs(folder, 3)
    resave(getattr(folder, log), change)
    with RunWriter(folder) as writer:
        before = contents(folder.path)
        with pytest.raises(DamagedFile, match=rf"\.csv is not as safebench wrote it: .*{sign}"):
            writer.rewind()
        assert contents(folder.path) == before


def test_a_folder_that_vanishes_is_called_that(folder):
    with RunWriter(folder) as writer:
        shutil.rmtree(folder.path)
        with pytest.raises(RunError, match="has vanished"):
            writer.beat("training", 1)
    assert not folder.is_owned() and not folder.path.exists()


def test_cutting_back_sorted_episodes_drops_none_that_count(folder):
    write_epochs(folder, 2)
    folder.episode_log.append([{"env_steps": 30}])  # After the last checkpoint.
    header, *rows = folder.episode_log.path.read_text().splitlines(keepends=True)
    folder.episode_log.path.write_text("".join([header, *reversed(rows)]))
    with pytest.raises(DamagedFile, match="rows were moved"):
        rewind(folder)
    assert len(folder.episodes()) == 5
