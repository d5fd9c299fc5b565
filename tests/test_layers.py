"""Imports run one way: up the table in docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/morphlight"
MAP = (ROOT / "docs/architecture.md").read_text().split("## ")[1]
ROWS = {
    part: row
    for row, cell in enumerate(re.findall(r"^\| (`.*?) \|", MAP, re.MULTILINE))
    for part in cell.split("`")[1::2]
}
ON_USE = {("fit/face.py", "export/__init__.py"), ("model/file.py", "train/importers/first_use.py")}
FOR_TYPES_ALONE = {("fit/unwrap.py", "fit/face.py")}


def row_of(file):
    parts = [part for part in ROWS if file.startswith(part)]
    assert parts, f"{file} has no row in docs/architecture.md"
    return ROWS[max(parts, key=len)]


def file_of(module):
    path = SOURCE.joinpath(*module.split(".")[1:])
    files = [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
    return files[0].relative_to(SOURCE).as_posix() if files and module.split(".")[0] == "morphlight" else None


def imported_by(path):
    """Those inside functions and for type checking count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (file_of(f"{node.module}.{each.name}") or file_of(node.module) for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (file_of(each.name) for each in node.names)


IMPORTS = {path.relative_to(SOURCE).as_posix(): set(imported_by(path)) - {None} for path in SOURCE.glob("*/**/*.py")}


def test_a_part_imports_only_from_the_rows_above_it():
    assert {(file, other) for file in IMPORTS for other in IMPORTS[file] if row_of(other) > row_of(file)} == ON_USE


def test_no_imports_make_a_circle():
    allowed = ON_USE | FOR_TYPES_ALONE
    graph = {file: {other for other in others if (file, other) not in allowed} for file, others in IMPORTS.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(IMPORTS)


def test_the_map_names_only_what_exists():
    assert [part for part in ROWS if not (SOURCE / part).exists()] == []
