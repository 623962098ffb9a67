"""The server's access settings and limits."""

import math
import secrets
from dataclasses import dataclass, field
from numbers import Real

from engine.base.errors import EventcapError
from engine.base.options import check_count

TOKEN_VARIABLE = "EVENTCAP_TOKEN"


@dataclass(frozen=True, kw_only=True)
class Settings:
    token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()  # its names, besides localhost and its addresses
    max_megabytes: float = 1000
    max_seconds: float = 7200
    concurrency: int = 16  # requests at work
    queue: int = 48  # and those that may wait, or still be arriving
    patience: float = 30  # seconds that headers may take, and that an upload may stall
    cache: str | None = None  # the library's folder
    keep_megabytes: float = 0  # the quota for uploads that are kept in it
    # It signs the page's cookie. The replicas of one deployment share it.
    secret: bytes = field(default_factory=secrets.token_bytes, repr=False)

    def __post_init__(self) -> None:
        check_count("concurrency", self.concurrency, 1, 1024)
        check_count("queue", self.queue, 0)
        for name in ("max_megabytes", "max_seconds", "patience"):
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) < math.inf):
                raise EventcapError(f"{name} must be a positive number, not {value!r}")
        if not 0 <= (quota := self.keep_megabytes) < 1e15:
            raise EventcapError(f"keep_megabytes must be a number of 0 or more, not {quota!r}")
        if self.cache == "" or (quota and self.cache is None):
            raise EventcapError("a library needs a folder, which --cache names")
        token = self.token
        if token is not None and not (token and all("!" <= each <= "~" for each in token)):
            raise EventcapError("the token must be ASCII without spaces, and not empty")

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 1e6)


class HttpError(EventcapError):
    """An error with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large(settings: Settings) -> HttpError:
    return HttpError(413, f"the upload is over the limit of {settings.max_megabytes:g} MB")
