import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

import safebench
from tests.support.ray_cluster import RayCluster
from tests.support.suites import quick_suite, write_suite


@pytest.mark.slow
def test_real_training_on_ray_chooses_what_it_chooses_at_home(tmp_path):
    pytest.importorskip("ray")
    text = quick_suite(tmp_path).read_text() + "tune: {seeds: 1, leaders: 1, rerun_seeds: 1}"
    suite = write_suite(tmp_path, text)
    at_home = safebench.tune(suite, out=tmp_path / "home", trials=2, jobs=1)
    with closing(RayCluster()) as cluster:
        cluster.add_node()
        words = ["tune", suite, "--out", tmp_path / "ray", "--trials=2", "--ray", cluster.address]
        subprocess.run(
            [sys.executable, "-m", "safebench", *words], env=cluster.environment, check=True
        )
    assert (tmp_path / "ray/tuned.yaml").read_text() == at_home.suite.read_text()
    tables = [pd.read_csv(tmp_path / place / "trials.csv") for place in ("home", "ray")]
    pd.testing.assert_frame_equal(*(table.drop(columns="seconds") for table in tables))
    assert tables[0]["reward"].nunique() == 2
