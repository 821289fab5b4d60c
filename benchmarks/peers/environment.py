"""A side environment with FSRL and OmniSafe from PyPI. Their pins clash with ours."""

import subprocess
import sys
from pathlib import Path

from safebench.tasks.reference import install as reference

WITH_DEPENDENCIES = (
    "torch==2.13.0 numpy<2 gymnasium==0.28.1 mujoco==2.3.3 tianshou==0.5.1 pettingzoo<1.24 "
    "pandas==2.0.3 moviepy<2 setuptools<80 pyrallis==0.3.1 xmltodict pyyaml imageio pygame "
    "prettytable wandb typer seaborn gdown rich"
)
# Their own pins cannot be met on Python 3.11.
WITHOUT_DEPENDENCIES = (
    "fast-safe-rl==0.1.0 omnisafe==0.5.0 gymnasium-robotics==1.2.2 safety-gymnasium==0.4.1"
)
VARIABLES = {"WANDB_MODE": "disabled", "MUJOCO_GL": "disable"}


def interpreter() -> Path:
    """The side environment's Python, installed first if need be."""
    folder = reference.folder().with_name("peers")
    python, finished = folder / "bin" / "python", folder / "installed"
    if not finished.exists():
        if sys.version_info[:2] != (3, 11):
            sys.exit("The peers' pins need Python 3.11: run this benchmark there.")
        print(f"Installing the peers in {folder}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        pip = [python, "-m", "pip", "install", "-q"]
        for packages in (WITH_DEPENDENCIES.split(), ["--no-deps", *WITHOUT_DEPENDENCIES.split()]):
            subprocess.run([*pip, *packages], check=True, stdout=sys.stderr)
        finished.touch()
    return python
