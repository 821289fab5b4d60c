"""The installer, against a stand-in for Python 3.10 that downloads nothing."""

import shutil

import pytest

from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator, require_engine
from safebench.tasks.reference import install

STAND_IN = """#!/bin/sh
PATH=/usr/bin:/bin
case "$*" in
  *ensurepip*) echo 3.10 ;;
  *"-m venv"*) mkdir -p "$5/bin" && cp "$0" "$5/bin/python" ;;
  *"-m pip"*) echo pip >> "$HOME/calls"
    [ ! -e "$HOME/offline" ] || { echo no route >&2; exit 1; } ;;
  *) echo '{"safety-gymnasium": "1.0.0"}' ;;
esac
"""


def executable(path, text=STAND_IN):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "a home"
    home.mkdir()
    for name in ("SAFEBENCH_CACHE", "XDG_CACHE_HOME", "PYENV_ROOT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setattr("sys.executable", str(home / "bin" / "python"))
    return home


def test_a_missing_engine_is_answered_with_the_command():
    task = resolve_task("SafetyDoggoRace1-v0")
    for use in (require_engine, lambda task: open_simulator(task, 1)):
        with pytest.raises(UsageError, match="safebench reference install"):
            use(task)


def test_a_failed_installation_counts_as_none_and_a_whole_one_is_kept(home, capsys):
    executable(home / "bin" / "python3.10")
    (home / "offline").touch()
    assert main(["reference", "install"]) == 1
    assert "no route" in capsys.readouterr().err
    assert install.installed_versions() is None

    (home / "offline").unlink()
    assert main(["reference", "install"]) == main(["reference", "install"]) == 0
    assert (home / "calls").read_text().split() == ["pip", "pip"]
    assert install.installed_versions() == {"safety-gymnasium": "1.0.0"}
    assert install.folder().is_relative_to(home / ".cache" / "safebench")


def test_a_broken_installation_is_rebuilt(home):
    executable(home / "bin" / "python3.10")
    assert main(["reference", "install"]) == 0
    executable(install.interpreter(), "#!/bin/sh\nexit 1\n")
    assert main(["reference", "install"]) == 0
    assert install.interpreter().read_text() == STAND_IN
    shutil.rmtree(install.interpreter().parent)
    assert install.installed_versions() is None


def test_pyenvs_shim_is_asked_for_the_right_version(home):
    executable(home / "stand-in")
    shim = '#!/bin/sh\n[ "$PYENV_VERSION" = 3.10 ] && exec "$HOME/stand-in" "$@"'
    executable(home / "bin" / "python3.10", shim)
    assert main(["reference", "install"]) == 0


def test_without_one_on_the_path_uv_fetches_python(home, capsys):
    executable(home / "bin" / "python", "#!/bin/sh\necho blocked >&2; exit 2\n")
    assert main(["reference", "install"]) == 1
    assert "blocked" in capsys.readouterr().err
    executable(home / "stand-in")
    executable(home / "bin" / "python", '#!/bin/sh\necho "$HOME/stand-in"')
    assert main(["reference", "install"]) == 0


def test_an_unsuitable_python_is_refused(home, capsys):
    newer = executable(home / "python3.12", "#!/bin/sh\necho 3.12\n")
    assert main(["reference", "install", "--python", str(newer)]) == 2
    assert "is not a Python 3.10" in capsys.readouterr().err
    assert not install.folder().exists()
