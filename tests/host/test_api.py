"""The C API under AddressSanitizer and UBSan. The cases themselves are in programs/api_test.cc."""

import json
import shutil
import subprocess

import pytest

from engine.base.storage import sha256
from tests.support.escapes import ESCAPES
from tests.support.gpu import has_gpu
from tests.support.host import PROGRAMS, compile_against, install

SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"]
BAD_MODEL, UNAVAILABLE = "2 ", "3 "


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    prefix = install(
        tmp_path_factory.mktemp("host"),
        "-DCMAKE_BUILD_TYPE=None",
        f"-DCMAKE_CXX_FLAGS={' '.join(SANITIZE)}",
    )
    program = compile_against(prefix, PROGRAMS / "api_test.cc", *SANITIZE)

    def case(name, model):
        done = subprocess.run(
            [program, name, model], capture_output=True, text=True, errors="replace", timeout=300
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout

    return case


@pytest.fixture
def folder(portable, tmp_path):
    return shutil.copytree(portable["int8"], tmp_path / "model")


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    "name",
    [
        "load",
        "threads",
        "forks",
        "null_pointers",
        "bad_input",
        "options_of_other_versions",
        "cancelling",
        "long_video",
        "session",
        "alerts",
        "video_outlives_model",
    ],
)
def test_behaviour(api, portable, name):
    assert api(name, portable["fp32"]) == ""


@pytest.mark.parametrize(
    "name",
    [
        "manifest.json",
        "vocabulary.json",
        "weights.safetensors",
        "isab.onnx",
        "int8/step.onnx",
        "int8/step.weights",
        "int8/backbone.onnx",
    ],
)
@pytest.mark.parametrize("damage", ["cut", "removed"])
def test_a_damaged_file_is_named(api, folder, name, damage):
    whole = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage == "cut":
        (folder / name).write_bytes(whole[: len(whole) // 2])
    answer = api("load", folder)
    assert answer.startswith(BAD_MODEL) and name in answer


def test_a_cut_off_graph_with_a_matching_hash_is_refused_too(api, folder):
    (folder / "isab.onnx").write_bytes((folder / "isab.onnx").read_bytes()[:999])
    edit_manifest(folder, lambda m: m["files"].update({"isab.onnx": sha256(folder / "isab.onnx")}))
    assert api("load", folder).startswith(BAD_MODEL)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m.update(format=99), "upgrade"),
        (lambda m: m.pop("tuning"), "tuning"),
        (lambda m: m.update(kind="other"), "kind"),
        (lambda m: m.update(fps=0), "fps"),
        (lambda m: m.update(files=[1]), "damaged"),
        (lambda m: m["sizes"].update(width=1 << 40), "sizes"),
        (lambda m: m["tuning"].update(min_words=1e30), "min_words"),
        (lambda m: m["backbone"].update(size=-1), "size"),
        (lambda m: m.update(backbone=None), "no backbone"),
        (lambda m: m.update(precision="fp32"), "--self-contained"),
    ],
)
def test_an_altered_manifest_is_refused(api, folder, edit, cause):
    edit_manifest(folder, edit)
    answer = api("load", folder)
    assert answer.startswith(BAD_MODEL) and cause in answer


@pytest.mark.parametrize("name", ESCAPES)
def test_a_folder_that_reaches_out_is_refused(api, folder, name):
    escape, cause = ESCAPES[name]
    escape(folder)
    answer = api("load", folder)
    assert answer.startswith(BAD_MODEL) and cause in answer


@pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")
def test_tensorrt_never_falls_back(api, portable):
    assert api("load_trt", portable["fp32"]).startswith(UNAVAILABLE)
