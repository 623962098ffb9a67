"""What a client is told of warnings and errors. The operator's paths stay in the log."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from json import dumps

from engine.base.errors import BadInput, EventcapError, InvalidArgument, OutOfMemory, Unavailable
from engine.server.settings import HttpError

_WITH_SLASH = re.compile(r"""[^\s'"(),:;]*/[^\s'"(),:;]*""")
_NO_PATH = re.compile(r"Input/output|I/O|HTTP/[\d.]+|\d*/\d*")


class Disclosure:
    """Of one request. `name` and `sentences` are the client's own, so a message may quote them."""

    def __init__(self, name: str = "", sentences: Sequence[str] = ()) -> None:
        self._own = " ".join([name, *sentences, *map(repr, sentences)])
        self._sentences, self._warnings = sentences, dict[str, None]()

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def is_private(self, message: str) -> bool:
        """Whether it may name a file of this machine. The engine's messages quote paths freely."""
        found = _WITH_SLASH.findall(message)
        return any(not (each in self._own or _NO_PATH.fullmatch(each)) for each in found)

    def _take(self, record: logging.LogRecord) -> bool:
        """Whether the log gets it too. What is said to a search may quote some of its words."""
        message = record.getMessage()
        if record.levelno == logging.WARNING and not self.is_private(message):
            self._warnings[message] = None
            return not self._sentences
        return not any(repr(each) in message for each in self._sentences)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def headers(self) -> list[tuple[bytes, bytes]]:
        return [(b"eventcap-warning", dumps(each[:500]).encode()) for each in self.warnings[:8]]

    def refusal(self, error: BaseException) -> HttpError:
        if isinstance(error, HttpError):
            return error
        statuses = {BadInput: 422, InvalidArgument: 400, Unavailable: 502, OutOfMemory: 503}
        status = next((own for kind, own in statuses.items() if isinstance(error, kind)), 500)
        is_public = isinstance(error, EventcapError) and not self.is_private(str(error))
        if status >= 500 or not is_public:
            logging.getLogger("uvicorn.error").error("a request failed", exc_info=error)
        cause = "the server failed at this request"
        if isinstance(error, Unavailable):  # which names the writer by its URL
            cause = "something that the server needs, such as its writer, is not available"
        return HttpError(status, str(error) if is_public else f"{cause}; its log says why")


_current = ContextVar[Disclosure | None]("disclosure", default=None)
logging.getLogger("eventcap").addFilter(
    lambda record: own._take(record) if (own := _current.get()) else True
)
