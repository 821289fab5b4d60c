import subprocess
import sys

import numba
import numpy as np
import pytest

from safebench.common.compiled import kernel
from safebench.common.text import COMPILING

KERNEL = "from safebench.common.compiled import engine_kernel\n{}\n@engine_kernel\ndef {}"
SLOW_TO_COMPILE = """
import numba, time
from safebench.tasks.navigation.lanes import operation

@operation(lambda: numba.types.none)
def dawdle(builder):
    print("being compiled")
    time.sleep(3)
"""


def mixed_types(whole, single, double):
    small = np.zeros(2, dtype=np.int8)
    sums = whole + whole, single + single, whole + single, single + double, small[0] + 1
    return sums, whole // 2, double // 2, (whole, double)[0], (whole, double)[1]


def test_remembered_signatures_are_those_that_numba_finds_by_itself(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    search, arguments = numba.types.Function.get_call_type, (7, np.float32(0.1), 0.7)
    ours, plain = kernel(mixed_types), numba.njit(mixed_types)
    with pytest.raises(numba.TypingError):
        ours(7, 0.1, None)
    assert numba.types.Function.get_call_type is search
    assert ours(*arguments) == plain(*arguments)
    assert ours.nopython_signatures == plain.nopython_signatures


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
