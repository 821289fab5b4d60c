import pytest

from safebench.report.build import write_report
from safebench.runs.folder import find_runs
from tests.support.made_up_runs import GOAL, HOPPER, HOSTILE, write_run, write_seeds


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """The folder of a report on two tasks, with a failed run and labels that look like markup."""
    root = tmp_path_factory.mktemp("runs")
    for task, scale in ((GOAL, 1), (HOPPER, 50)):
        write_seeds(root, "ppo-lag", [9 * scale, 10 * scale], [10.0, 11.0], task=task)
        write_seeds(root, "ppo", [100 * scale, 101 * scale], [60.0, 61.0], task=task)
    for index, label in enumerate(HOSTILE):
        settings = {"note": label}
        write_seeds(root, f"m{index}", [20.0 + index] * 2, 5.0, label=label, settings=settings)
    write_run(root / "<b>failed", algorithm="cpo", status="failed")
    out = tmp_path_factory.mktemp("report")
    write_report(find_runs([root]), out, published=True)
    return out
