"""Asks a question about some pictures, through the Chat Completions API.

As OpenAI documents for its client, no reply, 408, 409, 429 and 5xx are tried twice more, after
Retry-After or else an exponential backoff with jitter. A rate limit gets more tries, and holds
back every thread, since failed requests count against it too. An endpoint that lets
several questions time out, and answers nothing for ten minutes, is taken to be down.
"""

import base64
import logging
import math
import random
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from engine.base.errors import EventcapError, Unavailable
from engine.media.live.http_client import FAILURES, failure_words, status_words
from engine.writer.endpoint import Endpoint, Reply
from engine.writer.prompts import NoAnswer, without_reasoning

TIMEOUT = 600.0  # seconds, as in OpenAI's client
LONGEST_SILENCE = TIMEOUT
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
_FOR_EVER = 1e6  # seconds; a socket takes no endless timeout
_RETRIES, _RATE_LIMIT_RETRIES = 2, 7
_MOST_TOKENS = 1024  # a model may reason first
_REAL_SECRET = 8  # characters. A shorter key, such as "none", is a placeholder and may be a word.
_NAMES_SHOWN = 8
# As vLLM and Ollama word it.
_TOO_MANY = re.compile(r"(?:\b1|one|single|many|multiple) image|limit.mm.per.prompt")


class NoService(NoAnswer):
    """The fault is the endpoint's, and not the model's, so it may well last."""


class Question(NamedTuple):
    text: str
    pictures: Sequence[bytes]  # JPEG, in the order of time
    main: int = 0  # the one for an endpoint that takes no more
    timeout: float | None = None  # live video's, in place of the usual one


def _retry_after(reply: Reply) -> float | None:
    with suppress(ValueError):
        return float(reply.headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        return float(reply.headers.get("retry-after", ""))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(reply.headers.get("retry-after", "")).timestamp() - time.time()
    return None


def _complaint(reply: Reply) -> str:
    match reply.body:
        case (
            {"error": {"message": str(text)}}
            | {"error": str(text)}
            | {"message": str(text)}
            | {"detail": str(text)}
        ):
            return text
    return ""


def _content(body: Any) -> str:
    match body:
        case {"choices": [{"message": {"refusal": str(why)}}, *_]} if why:
            raise NoAnswer("it refused")
        case {"choices": [{"finish_reason": "content_filter"}, *_]}:
            raise NoAnswer("it refused")
        case {"choices": [{"finish_reason": "length"}, *_]}:  # what there is may be its reasoning
            raise NoAnswer("its answer did not come to an end")
        case {"choices": [{"message": {"content": str() | None as text}}, *_]}:
            return text or ""
        case {"choices": [{"message": {"content": list(parts)}}, *_]}:
            texts = (each.get("text") for each in parts if isinstance(each, dict))
            return " ".join(each for each in texts if isinstance(each, str))
    raise NoService("its reply is not a chat completion")


class Chat:
    """Threads may share it. What no other question could change raises Unavailable."""

    def __init__(self, endpoint: Endpoint, model: str | None, timeout: float) -> None:
        self._endpoint, self._timeout = endpoint, timeout
        self._served: list[str] | None = None
        self._optional: dict[str, Any] = {"temperature": 0, "max_tokens": _MOST_TOKENS}
        self._takes_several, self._resume_at, self._lock = True, 0.0, threading.Lock()
        self._heard_at = time.monotonic()
        self._unanswered: dict[int, float] = {}  # timed out since then, and when first sent
        self._model = model or self._only_model()
        self.model = endpoint.quoted(self._model, _REAL_SECRET)

    def connect(self) -> list[str]:
        """Returns the models that it serves."""
        with self._lock:
            if self._served is None:
                self._served = self._endpoint.models()
            return self._served

    def _listing(self) -> str:
        names = list(map(self._endpoint.quoted, self.connect()[:_NAMES_SHOWN]))
        more = ", …" * (len(self.connect()) > _NAMES_SHOWN)
        return f"it serves {', '.join(names)}{more}" if names else "it lists no models"

    def note_if_unlisted(self) -> None:
        """llama.cpp answers to any name, and its sentences would then be credited to that name."""
        if (served := self.connect()) and not any(self._model in each for each in served):
            note = "%s does not list %s, so another model may answer (%s)"
            logging.getLogger("eventcap").warning(
                note, self._endpoint.name, self.model, self._listing()
            )

    def _only_model(self) -> str:
        if len(served := self.connect()) != 1:
            hint = "name one" if served else "check the URL, or name one"
            raise EventcapError(
                f"{self._endpoint.name}: {self._listing()}; {hint} with --writer-model"
            )
        return served[0]

    def _body(self, question: Question) -> dict[str, Any]:
        urls = (
            f"data:image/jpeg;base64,{base64.b64encode(each).decode()}"
            for each in question.pictures
        )
        content: list[dict[str, Any]] = [
            {"type": "image_url", "image_url": {"url": each}} for each in urls
        ]
        lead = "These are frames of one video, in order.\n" * (len(content) > 1)
        content.append({"type": "text", "text": lead + question.text})
        messages = [{"role": "user", "content": content}]
        return {"model": self._model, "messages": messages, "stream": False, **self._optional}

    def _require_usable(self, reply: Reply) -> None:
        name = self._endpoint.name
        if reply.status in (401, 403) or reply.status // 100 == 3:
            raise self._endpoint.refusal(reply.status)
        if reply.status in (404, 405):
            hint = f"check the URL and --writer-model ({self._listing()})"
            raise Unavailable(f"{name}: {status_words(reply.status)}; {hint}")
        match reply:
            case Reply(429, _, {"error": {"type": "insufficient_quota"}}):
                raise Unavailable(f"{name}: the key's quota is used up")
            case Reply(400, _, {"error": {"code": "content_filter" | "content_policy_violation"}}):
                raise NoAnswer("it refused")  # Azure, OpenAI

    def _require_alive(self, question: Question, sent_at: float) -> None:
        """After a timeout. One question alone may be what it chokes on."""
        with self._lock:
            if sent_at > self._heard_at:
                self._unanswered.setdefault(hash((question.text, *question.pictures)), sent_at)
            silence = time.monotonic() - min(self._unanswered.values(), default=math.inf)
            if len(self._unanswered) > 1 and silence >= LONGEST_SILENCE:
                raise Unavailable(
                    f"{self._endpoint.name}: it has answered nothing for {silence:.0f} s; "
                    "if it is only slow, raise --writer-timeout"
                )

    def _try(self, question: Question) -> Reply:
        """A request that the endpoint calls too much is made again at once, with less."""
        if not self._takes_several:
            question = question._replace(pictures=[question.pictures[question.main]], main=0)
        body = self._body(question)
        reply = self._endpoint.complete(body, min(question.timeout or self._timeout, _FOR_EVER))
        complaint = _complaint(reply).lower() if reply.status in (400, 422, 500) else ""
        if unwanted := [
            each for each in ("temperature", "max_tokens") if each in complaint and each in body
        ]:
            self._optional = {k: v for k, v in self._optional.items() if k not in unwanted}
        elif len(question.pictures) > 1 and _TOO_MANY.search(complaint):
            note = "%s takes one picture at a time, so it gets each event's most typical"
            logging.getLogger("eventcap").info(note, self._endpoint.name)
            self._takes_several = False
        else:
            return reply
        return self._try(question)

    def ask(self, question: Question, stop: threading.Event) -> str:
        """One line of plain text, of any length. `stop` ends its retries."""
        self.connect()
        tries, pause, cause = 0, 0.0, "it was not asked in time"
        while not stop.wait(max(pause, self._resume_at - time.monotonic(), 0)):
            pause = min(FIRST_PAUSE * 2**tries, LONGEST_PAUSE) * random.uniform(0.75, 1)
            sent_at = time.monotonic()
            try:
                reply = self._try(question)
            except FAILURES as error:
                cause, retries = failure_words(error), _RETRIES
                # A live question has a deadline of its own, and ends no run.
                if (
                    isinstance(getattr(error, "reason", error), TimeoutError)
                    and not question.timeout
                ):
                    self._require_alive(question, sent_at)
            else:
                with self._lock:
                    self._heard_at, self._unanswered = time.monotonic(), {}
                if reply.status // 100 == 2:
                    return self._endpoint.redacted(
                        without_reasoning(_content(reply.body)), _REAL_SECRET
                    )
                self._require_usable(reply)
                quote = self._endpoint.quoted(_complaint(reply))
                cause = status_words(reply.status) + f": {quote}" * bool(quote)
                retries = _RETRIES * (reply.status in (408, 409) or reply.status >= 500)
                if (asked := _retry_after(reply)) and asked > 0:
                    pause = min(asked, LONGEST_PAUSE)
                if reply.status == 429:
                    retries = _RATE_LIMIT_RETRIES
                    self._resume_at = max(self._resume_at, time.monotonic() + pause)
            if (tries := tries + 1) > retries:
                break
        raise NoService(cause)
