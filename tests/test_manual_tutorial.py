"""The README and the tutorial run on the samples in the repository, and print what they show."""

import re
import shutil

import pytest
from conftest import ROOT
from manual_pages import blocks, commands, follow, text_of

NUMBER = r"-?\d+\.?\d*"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs/samples", tmp_path / "docs/samples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readmes_first_steps_find_the_hand(clone, capsys):
    follow(*commands("README.md", "handkb predict"))
    assert {path.name for path in clone.glob("out/hand.*")} == {"hand.json", "hand.overlay.jpg", "hand.glb"}
    capsys.readouterr()
    exec(*blocks("README.md", "python"), {})
    assert capsys.readouterr().out.startswith("right reliable ")


def test_each_step_of_the_tutorial_prints_what_follows_it(clone, capsys):
    """Another processor may round a figure the other way."""
    steps, names = re.findall(r"```(sh|python)\n([^`]*)```\s+```text\n([^`]*)```", text_of("docs/tutorial.md")), {}
    assert len(steps) == len(blocks("docs/tutorial.md", "(?:sh|python)")) > 0
    for language, code, shown in steps:
        exec(code, names) if language == "python" else follow(code.split())
        said = capsys.readouterr().out
        assert re.sub(NUMBER, "0", said) == re.sub(NUMBER, "0", shown)
        for ours, theirs in zip(re.findall(NUMBER, said), re.findall(NUMBER, shown), strict=True):
            assert float(ours) == pytest.approx(float(theirs), abs=1.5 * 0.1 ** len(theirs.partition(".")[2])), said
