"""What the shared flags choose: a model, inputs, a writer, a destination and an executor."""

import argparse
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.base.errors import BadInput, EventcapError
from engine.base.options import Runtime, check_count
from engine.captioner import Captioner
from engine.jobs.inputs import find_files, is_images, name_items, subtitles_at
from engine.jobs.lists import annotated, read_list
from engine.kinds.registry import VSA, open_model
from engine.model.folder import ModelFolder
from engine.output.destinations import Destination, open_destination
from engine.output.results import Item
from engine.timed_text.lines import TextOptions

if TYPE_CHECKING:
    from engine.jobs.execution import Executor
    from engine.jobs.job import Job
    from engine.writer.writer import Writer

_log = logging.getLogger("eventcap")


def _runtime(arguments: argparse.Namespace) -> Runtime:
    device = arguments.device or ("cuda" if arguments.gpus_per_worker else None)
    return Runtime(
        arguments.engine, device, arguments.precision, arguments.threads, arguments.effort
    )


def _folders(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("backbone", "detector", "cache")}


def _text(arguments: argparse.Namespace) -> TextOptions:
    given = vars(arguments).get  # `features` has none of these flags
    speech, screen = (
        given("speech_model") or given("speech"),
        given("ocr_model") or given("screen_text"),
    )
    (text := TextOptions.of(speech, screen, given("language"))).require_extras()
    return text


def writer_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of Captioner that were given. The URL may hold a password."""
    names = "writer", "writer_model", "prompt", "writer_frames", "writer_requests", "writer_timeout"
    given = {name: value for name in names if (value := vars(arguments).get(name)) is not None}
    if given and "writer" not in given:
        raise EventcapError(f"--{next(iter(given)).replace('_', '-')} needs --writer URL")
    return given


def chosen_writer(
    arguments: argparse.Namespace, model: ModelFolder, items: Sequence[Item]
) -> "Writer | None":
    if not (given := writer_arguments(arguments)):
        return None
    from engine.writer.captioning import NO_PICTURES
    from engine.writer.writer import Writer

    Writer.check_model(model.manifest)
    if features := next((each for each in items if not each.is_video), None):
        raise EventcapError(f"{features.path}: {NO_PICTURES}")
    return Writer(**given, cache=Path(arguments.cache) if arguments.cache else None)


def chosen_model(arguments: argparse.Namespace) -> ModelFolder:
    """Images with no --model get the shipped model that describes images."""
    if arguments.model is None and arguments.inputs and all(map(is_images, arguments.inputs)):
        arguments.model = VSA
    return open_model(arguments.model)


def captioner_factory(arguments: argparse.Namespace, model: ModelFolder) -> Callable[[], Captioner]:
    """Validates the flags now, and leaves loading the model until the inputs are checked."""
    chosen = asdict(_runtime(arguments)) | asdict(_text(arguments)) | _folders(arguments)
    return partial(Captioner, model, **chosen, **writer_arguments(arguments))


def make_job(arguments: argparse.Namespace, **task: Any) -> "Job":
    from engine.jobs.job import Job

    runtime, text = _runtime(arguments), _text(arguments)
    return Job(arguments.model, runtime=runtime, text=text, **_folders(arguments), **task)


def chosen_items(
    arguments: argparse.Namespace,
    model: ModelFolder,
    more: Sequence[str] = (),
    features: bool = True,
) -> tuple[list[Item], int]:
    """The videos, and the number of bad inputs, which are logged."""
    if arguments.subset and not arguments.annotations:
        raise EventcapError("--subset needs --annotations")
    problems: list[BadInput] = []
    takes = model.layout.takes
    listed = [each for name in arguments.list for each in read_list(name)]
    files = find_files([*arguments.inputs, *listed, *more], problems, features, takes)
    items = name_items(files, model.manifest.streams if features else None, problems)
    if items and (file := arguments.annotations or arguments.durations):
        items = annotated(items, file, arguments.subset, bool(arguments.annotations), problems)
    elif arguments.duration is not None:
        items = [replace(item, duration=arguments.duration) for item in items]
    if not items and not problems:
        what, hint = ("a video", ", or try run --demo") if takes == "video" else ("an image", "")
        raise EventcapError(f"give {what}, a features file or a folder of them{hint}")
    for problem in problems if items else problems[:-1]:
        _log.error("error: %s", str(problem))
    if not items:
        raise problems[-1]
    return items, len(problems)


def chosen_destination(
    arguments: argparse.Namespace,
    items: Sequence[Item],
    model: ModelFolder,
    queries: Sequence[str] = (),
) -> Destination:
    """With `queries`, the results are their hits."""
    named = [item.path for item in items] == list(map(Path, arguments.inputs))
    others = [*arguments.list, arguments.annotations, arguments.durations]
    if (
        arguments.output
        and not arguments.overwrite
        and subtitles_at(arguments.output, items, model)
    ):
        raise EventcapError(
            f"{arguments.output}: --output would overwrite an input, the video's own subtitles; "
            "--overwrite allows that"
        )
    destination = open_destination(
        arguments.output,
        arguments.format,
        items,
        other_inputs=[Path(each) for each in others if each],
        embed=not arguments.no_embed,
        overwrite=arguments.overwrite,
        queries=queries,
        headings=bool(queries) and not named,
    )
    chosen = destination.style.format
    if (chosen.for_player or chosen.timeline) and model.layout.takes != "video":
        raise EventcapError(f"{chosen.name} is for videos, and this model describes still images")
    if arguments.clips is None:
        return destination
    if model.layout.takes != "video":
        raise EventcapError("--clips is for videos, and this model describes still images")
    from engine.output.clips import WithClips

    return WithClips(destination, items, arguments.clips)


def chosen_executor(arguments: argparse.Namespace) -> "Executor | None":
    """None runs the job in this process."""
    workers, gpus = arguments.workers, arguments.gpus_per_worker
    if workers is None and arguments.ray is None:
        if gpus is not None:
            raise EventcapError("--gpus-per-worker needs --workers or --ray")
        return None
    if workers is not None:
        check_count("--workers", workers, 1)
    if gpus is not None and not 0 <= gpus <= 1:
        raise EventcapError(f"--gpus-per-worker must be from 0 to 1, not {gpus:g}")
    if gpus == 0 and (arguments.device == "cuda" or arguments.engine == "trt"):
        raise EventcapError("--gpus-per-worker 0 leaves this engine no GPU")
    from engine.jobs.cluster import LOCAL, Cluster, on_ray

    return partial(on_ray, Cluster(arguments.ray or LOCAL, workers, gpus))
