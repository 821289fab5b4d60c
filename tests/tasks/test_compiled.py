import subprocess
import sys

import pytest

from safebench.text import COMPILING

KERNEL = "from safebench.tasks.compiled import engine_kernel\n{}\n@engine_kernel\ndef {}"
SLOW_TO_COMPILE = """
import numba, time
from safebench.tasks.navigation.lanes import operation

@operation(lambda: numba.types.none)
def dawdle(builder):
    print("being compiled")
    time.sleep(3)
"""


def test_a_cached_kernel_follows_an_edit_to_the_file_that_it_calls(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from inner import f", "g(): return f()"))
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(KERNEL.format("", f"f(): return {value}"))
        command = [sys.executable, "-c", "import outer; print(outer.g())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value


@pytest.mark.slow
def test_jobs_that_start_together_say_so_and_compile_once(tmp_path):
    (tmp_path / "slow.py").write_text(KERNEL.format(SLOW_TO_COMPILE, "f(): return dawdle()"))
    command = [sys.executable, "-c", "import slow; slow.f()"]
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    jobs = [subprocess.Popen(command, **options, text=True) for _ in range(2)]
    said = "".join(job.communicate()[0] for job in jobs)
    assert said.count("being compiled") == 1 and COMPILING in said
    assert [job.returncode for job in jobs] == [0, 0]
    assert subprocess.run(command, **options, check=True).stdout == b""
