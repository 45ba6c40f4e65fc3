"""What users read runs as written: the README from an installed package, the manual's examples, the notebooks."""

import os
import re
import shutil
import subprocess

import nbformat
import pytest
from support import ROOT, python

import keras_ctr as kc

pytestmark = pytest.mark.slow

PAGES = [page for page in sorted((ROOT / "docs").glob("*.md")) if "```python\n" in page.read_text(encoding="utf-8")]


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(code_of(page), str(page), "exec"), {"__name__": "example"})


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "notebooks").glob("*.ipynb")]:
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [inner for name in kc.__all__ for inner in getattr(getattr(kc, name), "__all__", [name])]
    assert [name for name in names if not re.search(rf"\b{name}\b", reference)] == []


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_quick_start_runs_quietly_once_installed(source, tmp_path):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    shutil.copytree(ROOT / "keras_ctr", checkout / "keras_ctr", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("keras_ctr_cli.py", "setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout)
    if source == "wheel":
        python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, checkout)
        (package,) = tmp_path.glob("*.whl")
    else:
        for command in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
            subprocess.run(["git", *command], cwd=checkout, check=True, capture_output=True)
        package = f"git+file://localhost{checkout}"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, package)
    shutil.rmtree(checkout)

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    done = python("-c", code_of(ROOT / "README.md") + "\nprint(kc.__file__)", **options)
    assert str(site) in done.stdout and not re.search(r"Warning:|WARNING:(tensorflow|absl)", done.stderr)
    assert "train" in python(site / "bin" / "keras-ctr", "--help", **options).stdout


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def cells_that_draw(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    return [cell.source for cell in cells if re.search("image/(png|svg)", str(cell.outputs))]


@pytest.mark.parametrize("notebook", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_without_warnings_and_draws(notebook, data, tmp_path):
    blank, copy = nbformat.read(notebook, as_version=4), tmp_path / notebook.name
    for cell in code_cells(blank):
        cell.outputs = []
    nbformat.write(blank, copy)
    python(ROOT / "notebooks" / "run.py", copy, env=os.environ | {"KERAS_CTR_DATA": str(data.resolve())})
    assert cells_that_draw(copy) == cells_that_draw(notebook) != []
