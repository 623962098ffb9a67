"""A writer with its settings, which everything that asks it shares."""

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from engine.base.build_cache import cache_root, writable_folder
from engine.base.errors import EventcapError
from engine.base.events import OURS, Event
from engine.base.options import check_count
from engine.base.storage import cache_key
from engine.extraction.fingerprints import ContentHashes
from engine.model.manifest import Manifest
from engine.timed_text.lines import SEEN
from engine.writer import answers, prompts
from engine.writer.answers import KeptAnswers, RememberedAnswers
from engine.writer.chat import TIMEOUT, Chat, Question
from engine.writer.endpoint import Endpoint
from engine.writer.request_pool import RequestPool
from engine.writer.views import MOST_VIEWS

REQUESTS, _MOST_REQUESTS = 4, 256

E = TypeVar("E", bound=Event)


def unwritten(video: object, event: E, cause: Exception) -> E:
    """The event with our own sentence, marked as such. It warns too."""
    logging.getLogger("eventcap").warning(
        "%s: the writer failed on %.1f to %.1f s (%s), so that sentence is eventcap's",
        *(str(video), event.start, event.end, str(cause)),
    )
    return replace(event, writer=OURS, writer_error=str(cause))


class Writer:
    """Threads may share it. The arguments are those of Captioner.

    It makes sure now that the endpoint is up, unless it has kept answers, which may be all that is
    needed.
    """

    def __init__(
        self,
        writer: str,
        writer_model: str | None = None,
        prompt: str | None = None,
        writer_frames: int | None = None,
        writer_requests: int | None = None,
        writer_timeout: float | None = None,
        cache: Path | None = None,
    ) -> None:
        if not all(isinstance(each, str | None) for each in (writer, writer_model, prompt)):
            raise EventcapError("writer, writer_model and prompt must be text")
        self.frames = MOST_VIEWS if writer_frames is None else writer_frames
        check_count("writer_frames", self.frames, 1, MOST_VIEWS)
        self.requests = REQUESTS if writer_requests is None else writer_requests
        check_count("writer_requests", self.requests, 1, _MOST_REQUESTS)
        timeout = TIMEOUT if writer_timeout is None else writer_timeout
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise EventcapError(
                f"writer_timeout must be a positive number of seconds, not {timeout!r}"
            )
        self.prompt, self.timeout = (prompt or "").strip() or None, writer_timeout
        endpoint = Endpoint(writer)
        self._chat, self._pool = (
            Chat(endpoint, writer_model, timeout),
            RequestPool(self.requests),
        )
        self.name, self.model = endpoint.name, self._chat.model
        roots = [writable_folder(cache), cache, cache_root()] if cache else [cache_root()]
        own = cache_key(endpoint=endpoint.identity, model=self.model)
        # All of its settings that can change a sentence.
        self.identity = cache_key(model=own, prompt=self.prompt, frames=self.frames)
        self._folders = [each / answers.FOLDER / own for each in dict.fromkeys(roots)]
        self.hashes = ContentHashes(cache or cache_root() / answers.FOLDER)
        self.remembered = RememberedAnswers()
        if not any(each.is_dir() for each in self._folders):
            self.connect()
            self._chat.note_if_unlisted()

    @staticmethod
    def check_model(manifest: Manifest) -> None:
        if manifest.regions:
            raise EventcapError("a writer words a video's events, and this model describes regions")

    def connect(self) -> None:
        self._chat.connect()

    def kept(self, content: str) -> KeptAnswers:
        return KeptAnswers([each / f"{content}.jsonl" for each in self._folders])

    def caption(
        self,
        question: Question,
        stop: threading.Event,
        keep: Callable[[str], None] = lambda _: None,
    ) -> Future[str]:
        """Its result is the sentence. It raises NoAnswer, or Unavailable."""

        def work() -> str:
            keep(sentence := prompts.sentence_in(self._chat.ask(question, stop), not self.prompt))
            return sentence

        return self._pool.submit(work, bool(question.timeout))

    def confirm(self, question: Question, stop: threading.Event) -> Future[str]:
        """Likewise, but its result is "yes" or "no"."""
        return self._pool.submit(lambda: prompts.verdict_in(self._chat.ask(question, stop)), True)

    def written(self, event: E, sentence: str) -> E:
        return replace(
            event, sentence=sentence, writer=self.model, evidence=event.evidence and SEEN
        )
