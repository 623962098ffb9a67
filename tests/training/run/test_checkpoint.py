"""A checkpoint that this release cannot use."""

from dataclasses import replace

from training.run.checkpoint import CHECKPOINT, Checkpoint, load_trained, write_checkpoint


def test_an_unknown_kind_gets_one_line_and_is_left_alone(eventcap, flags, planted_run, tmp_path):
    trained, run = load_trained(planted_run), tmp_path / "run"
    newer = replace(trained, manifest=replace(trained.manifest, kind="newer"))
    write_checkpoint(Checkpoint(newer, None, {}), run / CHECKPOINT)
    before = (run / "checkpoint.safetensors").read_bytes()
    for command in (
        ("export", run, "--output", tmp_path / "model"),
        ("train", *flags, "--from", run, "--output", tmp_path / "tuned"),
        ("train", *flags, "--output", run),
    ):
        assert "cannot run a model of kind 'newer'" in eventcap.refused(*command)
    assert (run / "checkpoint.safetensors").read_bytes() == before
