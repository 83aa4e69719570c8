"""Take the examples from the manual's pages, and run them as they are written."""

import re
import runpy
import shlex
import subprocess
import sys
from unittest.mock import patch

from conftest import ROOT, run

from handkb.runtime.downloads import home


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands(page, start="handkb"):
    """The page's shell lines that begin so, each as its words."""
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True) for line in lines if line.startswith(start)]


def follow(*calls):
    """Run `handkb` or one of the repository's scripts, in this process. Each call must succeed."""
    assert calls
    for program, *arguments in calls:
        assert (run(*arguments) if program == "handkb" else _script(*arguments)) == 0, arguments


def _script(name, *arguments):
    with patch.object(sys, "argv", [name, *arguments]):
        try:
            runpy.run_path(str(ROOT / name), run_name="__main__")
        except SystemExit as stopped:
            return stopped.code or 0
    return 0


def installed_apart(package, *needs):
    """A folder of the cache, for a package whose pins clash with ours. Beside it goes only what it `needs`."""
    if not (done := (folder := home() / package.replace("==", "-")) / "installed").exists():
        for packages in (needs, ["--no-deps", package]):
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--upgrade", "--target", folder]
            subprocess.run([*pip, *packages], check=True)
        done.touch()
    return folder
