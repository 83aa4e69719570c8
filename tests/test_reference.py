"""The reference covers every public name, its examples run, and the plots follow their tables."""

import doctest
import re

import griffe
import numpy as np
import pytest
import yaml
from conftest import ROOT

import handkb

PAGE = (ROOT / "docs/reference/python.md").read_text("utf-8")
LISTED = {
    path: (yaml.safe_load(options) or {}).get("options", {}).get("members")
    for path, options in re.findall(r"^::: (\S+)\n((?: +.*\n)*)", PAGE, re.MULTILINE)
}
INTERNAL = {
    "HandEstimator": {"framed", "regress", "posteriors"},
    "Camera": {"suits", "facing", "locate"},
    "Tracker": {"observations"},
    "ViewsTracker": {"observations", "update"},
    "RobotHand": {"by_digit", "solve"},
}
"""Methods that other modules call, and users do not."""
MAIN = {"HandEstimator", "Hand", "Camera", "Tracker", "track_video", "draw_hands", "export_hands", "read_photo"}


@pytest.fixture(scope="module")
def shown():
    """Each class, function and field of the reference."""
    package, found = griffe.load("handkb", search_paths=[ROOT], docstring_parser="google"), []
    for path, members in LISTED.items():
        found.append(each := package[path.removeprefix("handkb.")])
        names = [name for name in each.members if not name.startswith("_")] if members is None else members
        found += [each[name] for name in names]
    return found


def test_every_public_name_and_method_is_listed():
    for name in handkb.__all__:
        members, public = LISTED[f"handkb.{name}"], getattr(handkb, name)
        if members is not None:
            methods = {key for key in vars(public) if not key.startswith("_") and callable(getattr(public, key))}
            assert methods - set(members) == INTERNAL.get(name, set()), name


def test_each_has_a_docstring_with_its_arguments_and_its_result(shown):
    for each in shown:
        assert each.docstring, each.path
        sections = {section.kind.value: section.value for section in each.docstring.parsed}
        function = each if each.is_function else each.members.get("__init__")
        if function and "dataclass" not in each.labels:  # A record's fields are in `shown` themselves.
            arguments = [argument.name for argument in function.parameters if argument.name not in ("self", "cls")]
            assert [argument.name.lstrip("*") for argument in sections.get("parameters", [])] == arguments, each.path
        assert not each.is_function or sections.keys() & {"returns", "yields"}, each.path


def test_the_examples_run(shown, desk, estimator):
    with_examples = [each for each in shown if ">>>" in each.docstring.value]
    assert {each.name for each in with_examples} >= MAIN
    for each in with_examples:
        example = doctest.DocTestParser().get_doctest(each.docstring.value, {"estimator": estimator}, each.path, "", 0)
        assert not doctest.DocTestRunner().run(example).failed, each.path


def test_the_plots_are_drawn_from_the_tables_and_follow_a_new_column(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from pictures import plots

    before = [np.asarray(draw()) for draw in (plots.accuracy, plots.coverage, plots.occlusion)]
    page = (ROOT / "docs/benchmarks.md").read_text("utf-8")
    wider = re.sub(r"^\|.*", r"\g<0> 5 |", page, flags=re.MULTILINE)
    (tmp_path / "benchmarks.md").write_text(re.sub(r" 5 \|(?=\n\| ---)", " Found by another |", wider), "utf-8")
    monkeypatch.setattr(plots, "DOCS", tmp_path)
    assert set(plots.table("Error bars", "Measure")["Found by another"].values()) == {5}
    for draw, picture in zip((plots.accuracy, plots.coverage, plots.occlusion), before, strict=True):
        assert not np.array_equal(draw(), picture)
