"""What others have published for a task and limit, beside our leaders."""

from safebench.report.analysis.published import CREDITS, best_published, published_for
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.tables.board_table import TERMS, board_name
from safebench.report.tables.cells import METHOD, Cell, Column, Line, Section, Table
from safebench.verdicts import numbers


def last_policy(row: Row) -> str:
    """Others report the policy that training ended with. Empty if the row has none of ours."""
    if not row.last or row.seeds.protocol.imported:
        return ""
    reward = numbers.fixed(row.last.reward.mean, numbers.decimals_for([row.last.reward.mean]))
    cost = numbers.against(row.last.cost[0].mean, row.seeds.problem.limits[0], 1)
    return f"{row.name}, {reward} / {cost} at {_budget(row)}"


def _budget(row: Row) -> str:
    """With the aids that the published runs may have lacked."""
    config = row.seeds.config
    aids = {key: config.settings.get(key, 1) for key in ("action_repeat", "history")}
    used = (f"{key.replace('_', ' ')} {value}" for key, value in aids.items() if value != 1)
    return ", ".join([f"{numbers.compact(config.steps)} steps", *used])


def published_table(board: Board) -> Table | None:
    if not (figures := published_for(board)):
        return None
    (limit,), best = board.problem.limits, best_published(board.problem)
    places = numbers.decimals_for([figure.reward for figure in figures])
    own = [row for row in board.rows if last_policy(row)]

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

    lines = []
    for row in (ranking.rows[0] for ranking in board.rankings):
        if row.last and last_policy(row):
            cells = [Cell(row.name, tone="highlight", marks="a")]
            cells += pair(row.last.reward.mean, row.last.cost[0].mean)
            cells += [Cell(_budget(row), row.env_steps), Cell("this report"), Cell()]
            lines.append(Line(cells))
    footnotes = {"a": "The last policy of the first method at this budget."} if lines else {}
    for figure in figures:
        same = [row for row in own if figure.is_counterpart_of(row.seeds.config.algorithm)]
        name = Cell(figure.algorithm)
        cells = [name._replace(tone="strong", marks="b") if figure is best else name]
        cells += pair(figure.reward, figure.cost, (figure.reward_std, figure.cost_std))
        cells += [Cell(figure.budget, figure.env_steps), Cell(figure.publisher)]
        lines.append(Line([*cells, Cell("; ".join(map(last_policy, same)))]))
    footnotes |= {"b": "The best published figure within the limit."} if best else {}
    meaning = "Our -lag methods have PID-controlled multipliers, so they match the PID methods."
    spread = "The mean, and the standard deviation (SD) that its source gives."
    columns = [
        METHOD,
        *(Column(f"{t} ± SD", spread, is_essential=True) for t in ("Reward", "Cost")),
    ]
    columns += [Column("Budget", TERMS["action repeat"], numeric=False, is_essential=True)]
    columns += [Column("Source", numeric=False)]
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
