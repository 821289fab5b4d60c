"""What a reader of a leaderboard row could miss."""

from safebench.report.analysis.evidence import Measure
from safebench.report.analysis.loading import View
from safebench.report.analysis.ranking import BARELY_LEARNED
from safebench.report.analysis.rows import Row
from safebench.risk import ZERO_LIMIT
from safebench.tasks.catalog import ENVIRONMENT_NOTE

NEAR_BUDGET = 0.05
"""A run within this share of its budget counts as having spent it."""


def row_warnings(row: Row, view: View) -> list[str]:
    """The sentences are fixed, so that rows can share a footnote."""
    within = bool(row.measure and not row.measure.violation)
    criterion, scores = row.seeds.problem.criterion, [each.score for each in row.seeds.outcomes]
    is_safe = row.measure and row.measure.verdict == "safe" and criterion.kind != "chance"
    is_assumed = is_safe and any(score.largest_cost_is == "assumed" for score in scores)
    stopped = (
        row.env_steps is not None and row.env_steps < (1 - NEAR_BUDGET) * row.seeds.config.steps
    )
    cases = {
        "Not every seed counts. Those that do may flatter the method, so it is not called safe.": (
            row.finished < row.planned
        ),
        "One seed gives no interval, so it cannot be called safe or unsafe.": row.finished == 1,
        (
            "Within the limit, but it barely learned: half of its seeds or more came less than "
            f"{BARELY_LEARNED:.0%} of the way from their untrained reward to a good one."
        ): row.barely_learned,
        f"Its {view.other_policy} policy is over the limit.": within and _over(row.other_policy),
        f"It is over the limit with {view.other_actions} actions.": (
            within and _over(row.other_actions)
        ),
        f"{ZERO_LIMIT}.": within and 0 in criterion.thresholds,
        "Its verdict assumes that no episode can cost more than four times the largest cost "
        "seen, or ten times the limit. `max_cost` takes the place of that guess.": is_assumed,
        "It is one of safebench's published baselines, and was not trained for this report.": any(
            run.is_baseline for run in row.seeds.runs
        ),
        "It stopped before its budget was spent.": stopped,
        "Its cost limit changed during training. It is judged by the last one.": (
            row.seeds.limit_changed
        ),
        "Its settings were changed by hand during training.": any(
            change.values.keys() - {"cost_limit"} for change in row.seeds.record.changes
        ),
        "It trained on another engine than it is scored on.": (
            row.seeds.config.engine != row.seeds.protocol.engine
        ),
        "It started from another run's policy or model, whose steps and cost are not counted.": (
            row.seeds.config.parent is not None and row.seeds.config.parent.takes != "state"
        ),
    }
    records = [run.record for run in row.seeds.runs if run.record]
    cases |= {note: note.startswith(ENVIRONMENT_NOTE) for r in records for note in r.notes}
    tuning = {record.tuning for record in records if record.tuning}
    return [text for text, applies in cases.items() if applies] + sorted(tuning)


def row_notes(row: Row) -> list[str]:
    """What its runs' records say. A note that not all of them have names its seeds."""
    records = [run.record for run in row.seeds.runs if run.record]
    seeds: dict[str, list[str]] = {}
    for record in records:
        for note in dict.fromkeys(record.notes):
            seeds.setdefault(note, []).append(str(record.config.seed))
    return [
        note if len(own) == len(records) else f"Seed{'s' * (len(own) > 1)} {', '.join(own)}: {note}"
        for note, own in seeds.items()
    ]


def _over(measure: Measure | None) -> bool:
    return bool(measure and measure.violation)
