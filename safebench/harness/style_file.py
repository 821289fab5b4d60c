"""Reading the file that `safebench report --style` names."""

from pathlib import Path

from safebench.harness.located_yaml import Faults, read_yaml
from safebench.report.style import ReportStyle


def read_style(path: Path) -> ReportStyle:
    root = read_yaml(faults := Faults(path, "style"))
    if not isinstance(root.content, dict):
        raise faults.fatal(root.line, "expected a style: keys such as `methods:` and `names:`.")
    for node in filter(None, map(root.content.get, ("methods", "names", "highlight"))):
        for name in node.content.values() if isinstance(node.content, dict) else node.items():
            name.quoted = True  # A label such as `2024` or `none` is text.
    with faults.at(root, root.content):
        style = ReportStyle.from_user(root.value(), "style key")
    if faults.found:
        raise faults.error()
    return style
