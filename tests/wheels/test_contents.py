"""What setuptools would pack, without compiling anything."""

import sys

import pytest

from engine import __version__
from tests.support.host import ROOT, run

PACKAGES = ("engine", "training", "export", "benchmarks")


def tracked(*paths):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return set(run("git", "ls-files", "-z", *paths, cwd=ROOT).split("\0")[:-1])


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staged")
    steps = "egg_info", "--egg-base", folder, "build_py", "--build-lib", folder / "wheel"
    run(sys.executable, "setup.py", "-q", *steps, cwd=ROOT)
    return folder


def test_a_wheel_holds_every_file_of_the_packages_and_no_earlier_build(staged):
    wheel = staged / "wheel"
    held = {each.relative_to(wheel).as_posix() for each in wheel.rglob("*") if each.is_file()}
    assert tracked(*PACKAGES) - held == set()
    assert [each for each in held if each.endswith((".so", ".pyc", ".h", ".cuh"))] == []


def test_the_source_archive_holds_what_both_builds_read(staged):
    listed = set((staged / "eventcap.egg-info" / "SOURCES.txt").read_text().splitlines())
    assert tracked(*PACKAGES, "csrc", "cmake", "CMakeLists.txt", "examples") - listed == set()


def test_the_version_is_the_packages_own(staged):
    assert f"\nVersion: {__version__}\n" in (staged / "eventcap.egg-info" / "PKG-INFO").read_text()
