"""A worker whose results are a formula of the settings, so that the best ones are known.

With x = log10(lr / 1e-3), the last policy earns 10 + 4x and costs 20 + 20x. Under a limit of 25
the best lr is therefore 1.78e-3. Every run that it trains leaves a line in `$FORMULA_DIR/journal`.
"""

import math
import os
import time
from pathlib import Path

from safebench.harness.worker import serve
from safebench.runs.folder import RunFolder
from safebench.runs.results import Headline, Result, Score, TrainingTotals
from safebench.runs.writer import RunWriter
from safebench.verdicts.risk import Criterion


def result_of(config):
    x = math.log10(config.settings["lr"] / 1e-3)
    scores = [
        Score(
            engine=config.engine,
            policy=policy,
            actions="greedy",
            policy_env_steps=config.steps,
            episodes=4,
            reward=10 + slope * x + 0.01 * (config.seed % 7),
            cost=[20 + 20 * x],
            judged=None if config.risk == "mean" else [30 + 20 * x],
            verdict="safe",
        )
        for policy, slope in (("best", -4), ("last", 4))
    ]
    headline = Headline.of(scores[0], config.steps, Criterion(config.risk, config.cost_limit))
    return Result(**headline.model_dump(), scores=scores, training=TrainingTotals())


def train(path, options, sources):
    home = Path(os.environ["FORMULA_DIR"])
    journal, pause = home / "journal", home / "pause"
    while pause.exists() and len(journal.read_text().splitlines()) >= int(pause.read_text()):
        (home / "paused").touch()
        time.sleep(0.02)
    with RunWriter(RunFolder(path)) as writer, journal.open("a") as lines:
        writer.finish(result_of(writer.record.config))
        lines.write(f"{path.name}\n")


if __name__ == "__main__":
    serve(train)
