import argparse
import importlib
import re
from pathlib import Path

import pytest

import safebench
from safebench import extend
from safebench.cli.main import COMMANDS
from safebench.planning.options import RunOptions

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/reference.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_api_page_lists_exactly_each_commands_options(command):
    parser = argparse.ArgumentParser(add_help=False)
    module = importlib.import_module(f"safebench.cli.{COMMANDS[command][0]}")
    getattr(module, f"{command}_arguments")(parser)
    place = rf"\| `safebench {command}\b[^\n]*" if command != "train" else "## Training arg.*?\n## "
    listed = re.search(place, API, re.DOTALL)[0]
    flags = r"--[a-z][a-z-]*"
    assert set(re.findall(flags, listed)) == set(re.findall(flags, parser.format_usage()))


def test_the_api_page_names_every_public_name():
    named = set(re.findall(r"`(\w+)", API))
    assert {*safebench.__all__, *extend.__all__, *RunOptions.model_fields} <= named


def test_editors_see_every_top_level_name_where_it_lives():
    stub = Path(safebench.__file__).with_suffix(".pyi").read_text()
    found = re.findall(r"from safebench\.(\S+) import (\w+) as", stub)
    assert {name: home for home, name in found} == safebench._HOMES


def test_every_link_between_pages_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/parity/table.md"]:
        for link in re.findall(r"\]\((?!https?:)(\S+?)\)", page.read_text(encoding="utf-8")):
            file, _, anchor = link.partition("#")
            target = page.parent / (file or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
