"""A line for each request. It quotes nothing that a client typed: no query, header or form."""

import logging
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from http import HTTPMethod

from starlette.routing import compile_path
from starlette.types import Scope

OTHER = "other"
_ID = re.compile("u?[0-9a-f]{12}")


class RequestLog:
    def __init__(self, routes: Iterable[str]) -> None:
        self._patterns = {each: compile_path(each)[0] for each in routes}

    def route_of(self, path: str) -> str:
        """Unknown paths share a name, or a client could create unlimited series of metrics."""
        return next((route for route, own in self._patterns.items() if own.fullmatch(path)), OTHER)

    def write(self, scope: Scope, path: str, status: int, seconds: float, sizes: str) -> None:
        shown = self.route_of(path)
        if "{id}" in shown and _ID.fullmatch(
            id_ := path.split("/")[shown.split("/").index("{id}")]
        ):
            shown = shown.format(id=id_)
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else OTHER
        host, port = scope.get("client") or ("-", 0)
        when = datetime.now(UTC).isoformat(timespec="milliseconds")
        logging.getLogger("eventcap").info(
            "%s %s:%d %s %s %d %.3f s, %s", when, host, port, method, shown, status, seconds, sizes
        )
