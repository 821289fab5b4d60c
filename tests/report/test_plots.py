import re

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from safebench.common.drawing import house_style
from safebench.report.plots import figures
from safebench.report.plots.catalog import draw_all
from safebench.report.plots.charts import COLOURS, make_charts, styles_for
from safebench.report.style import ReportStyle
from tests.support.made_up_runs import GOAL, HOPPER, HOSTILE, dataset, leaderboard_of, write_seeds


@pytest.fixture
def draw(monkeypatch):
    """The figures of a folder's runs, by the end of their file name."""
    monkeypatch.setattr("safebench.report.plots.catalog.saved", lambda figure: figure)

    def figures_of(root, published=False, **style):
        leaderboard = leaderboard_of(root, style=ReportStyle(**style))
        plots = draw_all(leaderboard, make_charts(leaderboard, published=published))
        return {re.sub("^.*?-v0-|-[0-9a-f]{8}$", "", name): plot for name, plot in plots.items()}

    return figures_of


def heights(axes):
    return [pytest.approx(list(line.get_ydata())) for line in axes.lines]


def test_every_kind_is_drawn_from_the_runs_own_numbers(tmp_path, draw):
    (run,) = write_seeds(tmp_path, "ppo-lag", [20.0], 7.0, limit=10.0, info=["speed"])
    write_seeds(tmp_path, "ppo-lag", [22.0], 21.0)
    drawn, progress = draw(tmp_path), run.progress()
    for kind, column in {
        "reward": "train_reward",
        "cost": "train_cost",
        "total-cost": "total_cost",
        "multiplier": "multiplier",
        "info-speed": "train_info.speed",
    }.items():
        assert progress[column].tolist() in heights(drawn[f"limit-10-{kind}"].axes[0])
    assert [10, 10] in heights(drawn["limit-10-cost"].axes[0])
    assert [axes.get_title() for axes in drawn["limit-10-info-speed"].axes] == [
        "Training",
        "Evaluation",
    ]
    assert drawn["limit-10-tradeoff"].axes[0].lines[-1].get_xydata().tolist() == [[7, 20]]
    assert drawn["frontier"].axes[0].lines[-1].get_xydata().tolist() == [[7, 20], [21, 22]]
    marks = [(text.get_text(), text.xy) for text in drawn["frontier"].axes[0].texts]
    assert marks[-2:] == [("10", (7, 20)), ("25", (21, 22))]
    assert drawn["limit-25-distribution"].axes[0].lines[-1].get_xydata().tolist() == [
        [0, 1],
        [21, 0],
    ]


def test_published_figures_are_drawn_only_on_request_and_in_view(tmp_path, draw):
    write_seeds(tmp_path, "ppo-lag", [10.0], 7.0, limit=10.0)
    write_seeds(tmp_path, "ppo-lag", [12.0], 21.0)
    for published, expected in ((False, []), (True, [[9.3, 24.4], [19.17, 21.45]])):
        axes = draw(tmp_path, published)["frontier"].axes[0]
        stars = [line.get_xydata()[0].tolist() for line in axes.lines if line.get_marker() == "*"]
        assert stars == expected
    assert axes.get_ylim()[1] > 24.4


def test_a_limit_that_changed_is_drawn_as_it_was(tmp_path, draw):
    write_seeds(tmp_path, "cpo", [20.0], limit=50.0, changes={500: {"cost_limit": [10.0]}})
    assert [50, 50, 10, 10] in heights(draw(tmp_path)["limit-10-cost"].axes[0])


def test_budgets_far_apart_get_a_logarithmic_axis(tmp_path, draw):
    for steps, scale in ((1000, "linear"), (8000, "linear"), (9000, "log")):
        write_seeds(tmp_path, f"m{steps}", [20.0], steps=steps)
        axes = draw(tmp_path)["limit-25-reward"].axes[0]
        assert (axes.get_xscale(), "(log)" in axes.get_xlabel()) == (scale, scale == "log")


def test_offline_curves_are_of_checks_over_updates(tmp_path, draw):
    (run,) = write_seeds(tmp_path, "bc", [20.0], dataset=dataset("a.h5", "a"))
    axes = next(iter(draw(tmp_path).values())).axes[0]
    assert heights(axes) == [run.progress()["select_reward"].tolist()]
    assert axes.get_xlabel() == "Gradient updates"


def test_twenty_methods_each_keep_one_style_and_every_label_fits(tmp_path, draw):
    names = [*HOSTILE, "a long label " * 8, *(f"method-{n}" for n in range(15))]
    for name in names:
        write_seeds(tmp_path, name, [20.0, 21.0])
    styles = styles_for(leaderboard_of(tmp_path))
    assert len({(style.color, style.marker) for style in styles.values()}) == 20
    figure = draw(tmp_path)["limit-25-reward"]
    for axes, panel in zip(
        figure.axes, figures.in_panels(names, figures.FigureStyle(styles)), strict=True
    ):
        looks = [(line.get_color(), line.get_marker()) for line in axes.lines]
        assert looks == [(styles[name].color, styles[name].marker) for name in panel]
        assert len({colour for colour, _ in looks}) == len(panel)
    assert set(HOSTILE) <= {text.get_text() for text in figure.texts}
    with house_style():
        renderer = FigureCanvasAgg(figure).get_renderer()
        boxes = [text.get_window_extent(renderer) for text in figure.texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert all(box.padded(-2).count_overlaps(boxes) == 1 for box in boxes)


def test_a_colour_is_repeated_only_between_methods_that_never_meet(tmp_path):
    for number in range(len(COLOURS) + 1):
        write_seeds(
            tmp_path, f"m{number:02d}", [50.0 - number], task=HOPPER if number % 2 else GOAL
        )
    leaderboard = leaderboard_of(tmp_path)
    styles = styles_for(leaderboard)
    assert len({(style.color, style.linestyle) for style in styles.values()}) == len(COLOURS) + 1
    for board in leaderboard.boards:
        assert len({styles[row.name].color for row in board.rows}) == len(board.rows)


def test_a_style_sets_kinds_size_smoothing_and_emphasis(tmp_path, draw):
    (run,) = write_seeds(tmp_path, "ours", [20.0])
    write_seeds(tmp_path, "theirs", [30.0])
    style = {"figure_size": (3.25, 2.5), "smoothing": 2, "highlight": "ours", "titles": False}
    ((name, figure),) = draw(tmp_path, plots="reward", **style).items()
    assert name == "limit-25-reward"
    assert figure.get_size_inches().tolist() == pytest.approx([3.25, 2.5])
    ours, theirs = figure.axes[0].lines
    a, b, c, d = run.progress()["train_reward"]
    assert ours.get_ydata().tolist() == pytest.approx([a, (a + b) / 2, (b + c) / 2, (c + d) / 2])
    assert ours.get_linewidth() > theirs.get_linewidth()
    assert ours.get_zorder() > theirs.get_zorder()
    assert {text.get_text() for text in figure.texts} == {"", "ours", "theirs"}


def test_a_method_has_one_colour_and_a_line_for_each_budget(tmp_path, draw):
    write_seeds(tmp_path, "cpo", [20.0])
    write_seeds(tmp_path, "cpo", [30.0], steps=2000)
    figure = draw(tmp_path, plots="reward", titles=False)["limit-25-reward"]
    long, short = figure.axes[0].lines
    assert (long.get_xdata()[-1], short.get_xdata()[-1]) == (2000, 1000)
    assert long.get_color() == short.get_color() and long.get_marker() != short.get_marker()
    assert {text.get_text() for text in figure.texts} == {"", "cpo at 2k", "cpo at 1k"}


def test_a_small_frontier_has_a_small_legend_and_no_label_on_another(tmp_path, draw):
    for place, name in enumerate(["ppo-lag", "trpo-lag", "td3-lag", "sac-lag", "focops", "cpo"]):
        for limit in (1.0, 2.0, 25.0, 100.0):
            write_seeds(tmp_path, name, [limit + place / 10], 0.9 * limit, limit=limit)
    figure = draw(tmp_path, plots="frontier", figure_size=(3.3, 2.6), titles=False)["frontier"]
    with house_style():
        renderer = FigureCanvasAgg(figure).get_renderer()
        labels, legend = (
            [text.get_window_extent(renderer) for text in texts if text.get_text()]
            for texts in (figure.axes[0].texts, figure.texts)
        )
    assert len(labels) > 8 and all(box.padded(-2).count_overlaps(labels) == 1 for box in labels)
    assert max(box.y1 for box in legend) < 0.15 * figure.bbox.height
