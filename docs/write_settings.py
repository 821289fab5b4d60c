"""Write settings.md from the methods' settings classes: python docs/write_settings.py"""

from collections import defaultdict
from pathlib import Path

from safebench.algorithms.registry import METHODS
from safebench.cli.listing import as_typed, help_text

PAGE = Path(__file__).with_name("settings.md")
OPENING = """# Settings

Give a setting with `--set KEY=VALUE`, under `set` in a suite, or with `settings={...}` in Python.
The defaults here are those for your own tasks, under a limit on mean cost. Some differ
[on built-in tasks](algorithms.md#families-of-tasks), and `safebench list algorithms NAME`
shows those too.

`python docs/write_settings.py` writes this page from the code.
"""
SHARED = "Shared settings"
WORKED_OUT = ("checks", "decision_episodes", "report_episodes", "sampled_episodes")
KINDS = dict.fromkeys(method.kind for method in METHODS.values())


def named(methods: list[str]) -> str:
    """With a kind in the place of all its methods."""
    if len(methods) == len(METHODS):
        return "all"
    words, rest = [], methods
    for kind in KINDS:
        if (members := {name for name, m in METHODS.items() if m.kind == kind}) <= set(methods):
            words.append(kind)
            rest = [name for name in rest if name not in members]
    return ", ".join(words + [f"`{name}`" for name in rest])


def page() -> str:
    variants: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, method in METHODS.items():
        preset = method.defaults("other")
        for key, value in (method.settings.first_values() | preset).items():
            default = "automatic" if key in WORKED_OUT else f"`{as_typed(value)}`"
            text = " ".join(help_text(method.settings, key).split()).replace("|", r"\|")
            variants[key][default, text].append(name)
    sections: dict[str, list[str]] = {SHARED: []}
    for key, users in variants.items():
        kinds = [METHODS[name].kind for names in users.values() for name in names]
        title = SHARED if len(set(kinds)) > 2 else f"{kinds[0].capitalize()} methods"
        sections.setdefault(title, []).extend(
            f"| `{key}` | {default} | {named(names)} | {text} |\n"
            for (default, text), names in users.items()
        )
    head = "| Setting | Default | Methods | Meaning |\n| --- | --- | --- | --- |\n"
    return OPENING + "".join(f"\n## {t}\n\n{head}{''.join(rows)}" for t, rows in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
