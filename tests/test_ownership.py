"""No file is replaced or deleted but our own, unchanged result of the same input."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from handkb.support.errors import InputError
from handkb.support.ownership import Claim


@pytest.fixture
def clip(tmp_path):
    (tmp_path / "cam.mp4").write_text("monday")
    return tmp_path / "cam.mp4"


def run(out, clip, written=("a.json", "a.csv"), text="new", asked=("a.json", "a.csv"), **options):
    with Claim([out / name for name in asked], [clip], **options).writing() as folder:
        for name in written:
            (folder / name).write_text(text)


def held(out):
    return {path.name: path.read_text() for path in out.glob("a.*")}


@pytest.mark.parametrize("name", ["a.csv", "a.unforeseen"])
def test_a_users_file_stays_until_they_say_overwrite(tmp_path, clip, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}: exists.*--overwrite"):
        run(tmp_path, clip, ["a.json", name])
    assert held(tmp_path) == {name: "mine"}
    run(tmp_path, clip, ["a.json", name], overwrite=True)
    assert held(tmp_path) == {"a.json": "new", name: "new"}


def test_the_same_content_may_run_again_anywhere_but_another_may_not(tmp_path, clip):
    run(tmp_path / "out", clip, text="old")
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy")
    run(copy, shutil.copy(clip, tmp_path / "renamed.mp4"), ["a.json"])
    assert held(copy) == {"a.json": "new"}
    clip.write_text("tuesday")
    with pytest.raises(InputError, match="result of another input"):
        run(tmp_path / "out", clip)
    (copy / "a.json").write_text("edited")
    with pytest.raises(InputError, match="was changed"):
        run(copy, tmp_path / "renamed.mp4")


def test_what_the_command_reads_is_never_replaced(tmp_path, clip):
    (tmp_path / "a.json").write_text("lens")
    (tmp_path / "link.json").symlink_to(tmp_path / "a.json")
    with pytest.raises(InputError, match="is read by this command"):
        run(tmp_path, clip, uses=[None, tmp_path / "link.json"], overwrite=True)


def test_further_files_stay_only_while_the_settings_do(tmp_path, clip):
    def done(*names, settings="left"):
        return Claim([tmp_path / name for name in names], [clip], settings=settings).done

    run(tmp_path, clip, ["a.json", "a.obj"], asked=["a.json", "a.obj"], settings="left")
    assert done("a.json", "a.obj") and not done("a.json", "a.csv") and not done("a.json", settings="right")
    run(tmp_path, clip, settings="left")
    assert done("a.json", "a.obj", "a.csv")
    (tmp_path / "a.csv").unlink()
    assert not done("a.json", "a.csv")
    run(tmp_path, clip, settings="right")
    assert held(tmp_path).keys() == {"a.json", "a.csv"}


def test_a_run_that_dies_between_two_files_is_not_done_and_can_be_repeated(tmp_path, clip, monkeypatch):
    run(tmp_path, clip, text="old", settings="left")
    replace = Path.replace

    def dying(source, target):
        if target == tmp_path / "a.json":
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        run(tmp_path, clip, settings="right")
    assert held(tmp_path) == {"a.json": "old", "a.csv": "new"}
    assert not Claim([tmp_path / "a.json"], [clip], settings="right").done
    run(tmp_path, clip, settings="right")
    assert held(tmp_path) == {"a.json": "new", "a.csv": "new"}


def test_of_two_inputs_that_race_for_a_name_one_is_refused(tmp_path):
    claims = {text: Claim([tmp_path / "a.json"], [text]) for text in ("one", "two")}

    def write(text):
        with claims[text].writing() as folder:
            (folder / "a.json").write_text(text)

    with ThreadPoolExecutor(2) as pool:
        errors = {text: future.exception() for text, future in [(text, pool.submit(write, text)) for text in claims]}
    assert errors.pop(held(tmp_path)["a.json"]) is None
    assert "another input" in str(*errors.values())
