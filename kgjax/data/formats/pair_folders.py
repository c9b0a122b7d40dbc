"""A folder with `left/`, `right/` and perhaps `links` as a pair of graphs."""

from collections.abc import Mapping
from pathlib import Path

from kgjax.data.formats.folder_roles import SIDE_ROLES, files_by_role
from kgjax.data.formats.links import no_verdicts, read_links
from kgjax.data.formats.sides import Notation, side_of_files
from kgjax.data.pairs import SIDES, GraphPair, split_links
from kgjax.data.splits.plan import SplitPlan
from kgjax.errors import KgjaxError


def is_pair_folder(folder: Path) -> bool:
    has_sides = any(path.name.lower() in SIDES and path.is_dir() for path in folder.glob("*"))
    return has_sides or (folder / "rel_triples_1").is_file()


def load_pair(folder: Path, plan: SplitPlan, notations: Mapping[str, Notation]) -> GraphPair:
    """`notations` reads the dates of a benchmark's side that writes them as numbers."""
    folders = {path.name.lower(): path for path in folder.glob("*") if path.is_dir()}
    if (folder / "rel_triples_1").is_file():
        links_file: Path | None = folder / "ent_links"
        left, right = (
            side_of_files(name, _openea_files(folder, number), plan.reading)
            for number, name in enumerate(SIDES, 1)
        )
    elif set(SIDES) <= set(folders):
        links_file = files_by_role(folder, ["links"]).get("links")
        left, right = (
            side_of_files(
                name,
                files_by_role(folders[name], SIDE_ROLES),
                plan.reading,
                folders[name],
                notations.get(name),
            )
            for name in SIDES
        )
    else:
        raise KgjaxError(f"{folder} needs left/ and right/, a folder for each graph.")
    links, rejected = read_links(links_file, left, right) if links_file else no_verdicts()
    return split_links(left, right, links, plan, folder.resolve().name, rejected)


def _openea_files(folder: Path, number: int) -> dict[str, Path]:
    files = {
        "triples": folder / f"rel_triples_{number}",
        "attributes": folder / f"attr_triples_{number}",
    }
    return {role: path for role, path in files.items() if role == "triples" or path.is_file()}
