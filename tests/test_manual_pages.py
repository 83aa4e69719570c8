"""The manual stays short, and what it points to exists."""

import re
from contextlib import suppress

import pytest
from conftest import ROOT, run
from manual_pages import commands, text_of

from handkb.cli.main import COMMANDS
from handkb.hand.limits import LIMITS

RESULTS = {"benchmarks.md", "experiments.md"}
MANUAL = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*.md") if page.name not in RESULTS)]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("checkpoints/*/*.md"), *ROOT.glob("handkb/**/*.md")]


def test_the_manual_has_under_13000_words():
    assert sum(len(text_of(page).split()) for page in MANUAL) < 13_000


def test_the_readme_leads_to_every_page():
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in text_of("README.md")]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_and_path_leads_somewhere(page):
    text = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        assert (target := page.parent / (file or page.name)).exists(), file
        titles = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (file, anchor)
    for path in re.findall(r"`((?:handkb|tools|tests|benchmarks)/[\w/.]+)`", text):
        assert (ROOT / path).exists(), path


def test_every_flag_that_it_names_exists(capsys):
    flags = {}
    for command in (*COMMANDS, "train decoy-mnist"):
        with suppress(SystemExit):
            run(*command.split(), "--help")
        flags.setdefault(command.split()[0], set()).update(re.findall(r"--[\w.-]*\w", capsys.readouterr().out))
    for page in MANUAL:
        assert set(re.findall(r"`(--[\w.-]+)", text_of(page))) <= set().union(*flags.values()), page
        for _, command, *words in commands(page):
            assert {word for word in words if word.startswith("--")} <= flags[command], page


def test_the_table_of_limits_is_the_hand_models():
    rows = re.findall(r"^\| (?:Each )?`(\w+)` \|(.*)\|$", text_of("docs/hand.md"), re.MULTILINE)
    table = {name: [int(cell) for cell in cells.split("|")] for name, cells in rows}
    for joint, ranges in LIMITS.items():
        assert [end for ends in ranges for end in ends] == table.get(joint, table.get(joint[-3:])), joint
