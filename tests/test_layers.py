"""The order of the layers, which pyproject.toml states and docs/architecture.md explains."""

import subprocess
import sys
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def test_each_layer_imports_only_those_under_it():
    # In a process of its own, since it turns every logger off.
    linter = Path(sys.executable).with_name("lint-imports")
    done = subprocess.run([linter, "--no-cache"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_no_two_files_import_each_other():
    # grimp also sees imports inside functions and under TYPE_CHECKING.
    graph = grimp.build_graph("engine", "training", "export", "benchmarks", cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    assert [(a, b) for a, own in imports.items() for b in own if a < b and a in imports[b]] == []
