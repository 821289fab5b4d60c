import logging
import os
import tempfile

from hypothesis import HealthCheck, settings

# Tests run side by side, so each keeps to one core; processes that they start inherit this.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

os.environ["ORT_DISABLE_TELEMETRY"], os.environ["WANDB_ERROR_REPORTING"] = "1", "false"

# Where runs' own files are remembered. It goes when the tests end.
_STATE = tempfile.TemporaryDirectory(prefix="safebench-")
os.environ["XDG_STATE_HOME"] = _STATE.name

# With an empty cache, this notice would go to whichever test comes first.
logging.getLogger("safebench").addFilter(lambda record: "Compiling" not in record.getMessage())

# The same examples every time, and no verdict that depends on the machine's load.
settings.register_profile(
    "safebench",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("safebench")
