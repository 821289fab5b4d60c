import subprocess
import sys

KERNEL = "from safebench.tasks.compiled import engine_kernel\n{}\n@engine_kernel\ndef {}"


def test_a_cached_kernel_follows_an_edit_to_the_file_that_it_calls(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from inner import f", "g(): return f()"))
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(KERNEL.format("", f"f(): return {value}"))
        command = [sys.executable, "-c", "import outer; print(outer.g())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value
