"""handkb reproduce"""

import os
from pathlib import Path
from typing import Annotated, Literal

import tyro

from handkb.cli.reporting import WRONG_CALL, report
from handkb.core.recipe import Machine
from handkb.experiments.tables.paper import tables
from handkb.experiments.tables.report import markdown, write_report
from handkb.experiments.tables.running import measure_table
from handkb.support.ownership import Claim


def reproduce(
    names: Annotated[tuple[str, ...], tyro.conf.Positional, tyro.conf.arg(metavar="TABLE...")],
    data: Path | None = None,
    out: Path = Path("runs/reproduce"),
    seeds: tuple[int, ...] = (),
    preset: Literal["default", "deep", "paper"] = "default",
    budget: float = 1.0,
    overwrite: bool = False,
    machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine(),
) -> int:
    """Measure the paper's tables, and write each as JSON, Markdown and a plot.

    The same command resumes. Started twice, it shares the runs between the two.

    Args:
        names: decoy, decoy-default, rotated, 9, 10, 11, 12, 13, share, sweep, posteriors, pac-bayes, or all.
        data: A folder with MNIST, CIFAR-10 and any unfamiliar sets. Without it, they are downloaded.
        out: The folder for the tables and their runs.
        seeds: One run for each. The usual ones are 0 1 2, and 0 alone for the small CIFAR network.
        preset: For Tables 9 and 10. deep is two rows of a larger CNN. paper is ResNet-18 for 100 epochs, on a GPU.
        budget: Train for this many times the usual epochs.
        overwrite: Replace files that are not handkb's unchanged result of the same table.
    """
    known = tables(preset)
    chosen = [name.lower().removeprefix("table").lstrip("-_").removesuffix("-mnist") for name in names]
    problem = None
    if unknown := [name for name in chosen or [""] if name not in (*known, "all")]:
        problem = f"no table {unknown[0]!r}; choose {', '.join(known)} or all"
    elif not budget > 0:
        problem = f"budget must be positive, not {budget}"
    elif int(os.environ.get("WORLD_SIZE", 1)) > 1:
        problem = "reproduce trains each run in one process; to use several devices, start it once for each"
    if problem:
        report(problem)
        return WRONG_CALL
    stems = {name: f"table-{name}" if name.isdigit() else name for name in (known if "all" in chosen else chosen)}
    files = {name: [out / f"{stem}.{end}" for end in ("md", "json", "png")] for name, stem in stems.items()}
    claims = {name: Claim(files[name], [name], overwrite=overwrite) for name in stems}
    for name, claim in claims.items():
        table, stem = known[name], out / stems[name]
        measured = measure_table(table, sorted(set(seeds or table.seeds)), out / "runs", data, machine, budget)
        with claim.writing() as folder:
            write_report(table, measured, folder / stem.name, budget)
        print(markdown(table, measured, budget), f"written: {stem}.md, .json and .png", sep="\n", flush=True)
    return 0
