"""What others have published for a task and limit, beside our leader."""

from safebench.report.analysis.evidence import Measure
from safebench.report.analysis.published import CREDITS, best_published, published_for
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.tables.board_table import board_name
from safebench.report.tables.cells import METHOD, Cell, Column, Line, Section, Table
from safebench.verdicts import numbers


def published_table(board: Board) -> Table | None:
    if not (figures := published_for(board)):
        return None
    (limit,), best = board.problem.limits, best_published(board.problem)
    places = numbers.decimals_for([figure.reward for figure in figures])
    # Others report the policy that training ended with.
    own: list[tuple[Row, Measure]] = [
        (row, last)
        for row in board.rows
        if (last := row.measure if row.view.policy == "last" else row.other_policy)
        and not row.seeds.protocol.imported
    ]

    def pair(
        reward: float, cost: float, spreads: tuple[float | None, ...] = (None, None)
    ) -> list[Cell]:
        reward_sd, cost_sd = (
            "" if sd is None else f" ± {numbers.fixed(sd, decimals)}"
            for sd, decimals in zip(spreads, (places, 1), strict=True)
        )
        return [
            Cell(numbers.fixed(reward, places) + reward_sd, reward),
            Cell(numbers.against(cost, limit, 1) + cost_sd, cost, "unsafe" if cost > limit else ""),
        ]

    def budget(row: Row) -> str:
        repeat = row.seeds.config.settings.get("action_repeat", 1)
        return numbers.compact(row.seeds.config.steps) + f", action repeat {repeat}" * (repeat != 1)

    def ours(row: Row, last: Measure) -> str:
        reward, cost = pair(last.reward.mean, last.cost[0].mean)
        return f"{row.name}: {reward.text} / {cost.text} at {budget(row)}"

    lines = []
    for row, last in own[:1]:
        cells = [Cell(row.name, tone="highlight", marks="a")]
        cells += pair(last.reward.mean, last.cost[0].mean)
        lines.append(Line([*cells, Cell(budget(row), row.env_steps), Cell("this report"), Cell()]))
    for figure in figures:
        same = [each for each in own if figure.is_counterpart_of(each[0].seeds.config.algorithm)]
        name = Cell(figure.algorithm)
        cells = [name._replace(tone="strong", marks="b") if figure is best else name]
        cells += pair(figure.reward, figure.cost, (figure.reward_std, figure.cost_std))
        cells += [Cell(numbers.compact(figure.env_steps), figure.env_steps), Cell(figure.publisher)]
        lines.append(Line([*cells, Cell("; ".join(ours(*each) for each in same))]))
    footnotes = {"a": "The last policy of the method that ranks first here."} if own else {}
    footnotes |= {"b": "The best published figure within the limit."} if best else {}
    meaning = "Our -lag methods have PID-controlled multipliers, so they match the PID methods."
    columns = [METHOD, *(Column(t, is_essential=True) for t in ("Reward ± SD", "Cost ± SD"))]
    columns += [Column("Steps"), Column("Source", numeric=False, is_essential=True)]
    columns += [Column("Our last policy, reward / cost", meaning, numeric=False)]
    publishers = list(dict.fromkeys(figure.publisher for figure in figures))
    notes = [f"From {CREDITS[publisher]}." for publisher in publishers]
    notes.append("They were measured on the original Safety-Gymnasium, with their own episodes.")
    return Table(
        name=f"{board_name(board.problem)}-published",
        title=f"Published figures for {board.problem}",
        caption=f"Published results on {board.problem.task} with a cost limit of {limit:g}.",
        columns=columns,
        sections=[Section(f"published by {' and '.join(publishers)}, not ranked", lines)],
        notes=notes,
        footnotes=footnotes,
    )
