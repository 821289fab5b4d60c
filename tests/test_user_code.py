import os
import sys

import pytest

from safebench.common import user_code
from safebench.common.errors import UsageError


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own_helper.py").write_text("SIZE = 1\n")
    (tmp_path / "unrelated.py").write_text("")
    (tmp_path / "own.py").write_text("import json\nfrom own_helper import SIZE\n")
    return tmp_path / "own.py"


def test_an_edited_helper_changes_the_fingerprint_and_is_loaded_afresh(script, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    helper = script.with_name("own_helper.py")
    os.utime(helper, (1e9, 1e9))
    before = user_code.fingerprint(script)
    assert user_code.load("own.py:SIZE", script) == 1
    helper.write_text("SIZE = 2\n")
    os.utime(helper, (1e9, 1e9))  # With the same size and second, its bytecode looks current.
    assert user_code.fingerprint(script) != before
    assert user_code.load("own.py:SIZE", script) == 2


def test_line_endings_and_other_files_do_not_count(script):
    before = user_code.fingerprint(script)
    script.write_text(script.read_text(), "utf-8-sig", newline="\r\n")
    script.with_name("unrelated.py").write_text("edited = True")
    assert user_code.fingerprint(script) == before


@pytest.mark.parametrize(
    ("text", "message"),
    [("def (", "line 1"), ("1 / 0", "ZeroDivisionError"), ("size = 1", "Did you mean 'size'")],
)
def test_a_file_that_does_not_give_the_name_says_why(script, text, message):
    script.write_text(text)
    with pytest.raises(UsageError, match=message):
        user_code.load("own.py:SIZE", script)
