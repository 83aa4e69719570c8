"""Hooks for MkDocs. The site has the repository's layout, so that a link works in both."""

import io
import os
import runpy
import sys
import textwrap
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from handkb.cli.main import COMMANDS, main

ROOT, COLUMNS = Path(__file__).parents[1], 84
BESIDE_DOCS = ("README.md", "CHANGELOG.md", "LICENSE", "checkpoints/*/README.md", "handkb/hand/assets/README.md")
TOOLS = ("train_freihand", "evaluate_freihand", "make_synthetic_hands", "render_hands", "mask_hands", "label_clips")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Move the manual's files down into `docs/`, and add the pages that lie outside that folder."""
    in_docs = [file for file in files if file.src_dir == config.docs_dir]
    names = [f"docs/{file.src_uri}" for file in in_docs]
    names += [path.relative_to(ROOT).as_posix() for pattern in BESIDE_DOCS for path in ROOT.glob(pattern)]
    pages = [File(name, str(ROOT), config.site_dir, config.use_directory_urls) for name in names]
    return Files([*(file for file in files if file not in in_docs), *pages])


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Add each command's help to the page of commands. On other pages, keep a mean on one line with its deviation."""
    if page.file.src_uri != "docs/reference/commands.md":
        return markdown.replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")
    helps = {f"handkb {name}": _help(f"handkb {name}", partial(main, [name, "--help"])) for name in COMMANDS}
    for script in (f"tools/{name}.py" for name in TOOLS):
        helps[script] = _help(script, partial(runpy.run_path, str(ROOT / script), run_name="__main__"))
    return markdown + "".join(f"\n\n## {name}\n\n```text\n{text}\n```" for name, text in helps.items())


def _help(name: str, run: Callable[[], object]) -> str:
    with (
        patch.object(sys, "argv", [name, "--help"]),
        patch.dict(os.environ, COLUMNS=str(COLUMNS), NO_COLOR="1"),
        redirect_stdout(printed := io.StringIO()),
    ):
        try:
            status = run()
        except SystemExit as stopped:
            status = stopped.code
    if status or "usage" not in printed.getvalue():
        raise RuntimeError(f"{name} --help printed no help")
    lines = printed.getvalue().replace(f"{ROOT}{os.sep}", "").strip().splitlines()
    return "\n".join(textwrap.fill(line, COLUMNS) for line in lines)
