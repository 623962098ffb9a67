"""An OpenAI-compatible endpoint: where it is, its key, its models, and one try of a request.

The `openai` package would be more code. It follows redirects, reads a body of any size, sleeps
where it cannot be cancelled, and sends what it finds in OPENAI_* variables to any host.
"""

import json
import os
import re
import time
from email.message import Message
from http.client import IncompleteRead
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from engine.base.errors import EventcapError, Unavailable
from engine.media.live.http_client import (
    FAILURES,
    HttpClient,
    failure_words,
    is_this_machine,
    status_words,
)
from engine.writer.prompts import plain_text

KEY = "EVENTCAP_WRITER_KEY"
LIST_TIMEOUT = 10.0
_MOST_BYTES = 4 << 20  # of a reply; OpenRouter's list of models has about 1 MB
_LONGEST_QUOTE = 200
_ROUTE = re.compile(
    r"/(?:chat/completions|completions|models|responses)$|^/api(?:/chat|/generate)?$"
)


class Reply(NamedTuple):
    status: int
    headers: Message
    body: Any  # None unless it is JSON, of no more than _MOST_BYTES


def _key_for(client: HttpClient) -> str:
    """OPENAI_API_KEY is often set for another purpose, so it goes only to its own host."""
    own = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com"
    is_for_it = f"{own.lower()}/".startswith(f"{client.address}/".lower())
    name = KEY if KEY in os.environ or not is_for_it else "OPENAI_API_KEY"
    if not re.fullmatch(r"[!-~]*", key := os.environ.get(name, "").strip()):
        raise EventcapError(f"{name} holds a character that no key has")
    return key


class Endpoint:
    def __init__(self, url: str) -> None:
        if "://" not in url and is_this_machine(re.split(r":\d|/", url.strip())[0]):
            url = f"http://{url.strip()}"
        self._client = client = HttpClient(url, "--writer")
        self.name, self._parts = client.name, urlsplit(client.url)
        if not client.authorization and (key := _key_for(client)):
            client.authorization = f"Bearer {key}"
        login = urlsplit(client.address.secret)
        token, password = (
            (client.authorization or "").rpartition(" ")[2],
            login.password or login.username,
        )
        secrets = {token, password, unquote(password or ""), self._parts.query}
        secrets |= {value for _, value in parse_qsl(self._parts.query)}
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        typed = _ROUTE.sub("", self._parts.path.rstrip("/"))
        self.identity = f"{client.address}{typed.removesuffix('/v1')}".lower()
        is_whole = self._parts.path.rstrip("/").endswith("/chat/completions")
        paths = [typed] if typed.endswith("/v1") else [typed, f"{typed}/v1"]
        self._paths = paths if typed or is_whole else paths[::-1]  # the likeliest first

    def redacted(self, text: str, shortest: int = 1) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***") if len(secret) >= shortest else text
        return text

    def quoted(self, text: str, shortest: int = 1) -> str:
        """The server's own words, fit to print."""
        return self.redacted(plain_text(text), shortest)[:_LONGEST_QUOTE]

    def refusal(self, status: int) -> Unavailable:
        """It quotes nothing, since a server may give back a part of the key."""
        has_key = self._client.authorization
        hint = f"check {KEY} or the URL's password" if has_key else f"put its key in {KEY}"
        return Unavailable(f"{self.name}: {status_words(status)}" + f"; {hint}" * (status > 400))

    def _request(self, path: str, body: bytes | None, timeout: float) -> Reply:
        url, data = self._parts._replace(path=path, fragment="").geturl(), bytearray()
        deadline = time.monotonic() + timeout
        with self._client.open(url, body, timeout) as reply:
            while len(data) <= _MOST_BYTES and (part := reply.read1(1 << 16)):
                data += part
                if time.monotonic() > deadline:
                    raise TimeoutError
            if reply.length and len(data) <= _MOST_BYTES:
                raise IncompleteRead(b"")
        try:
            return Reply(reply.status, reply.headers, json.loads(data[:_MOST_BYTES]))
        except (ValueError, RecursionError):
            return Reply(reply.status, reply.headers, None)

    def complete(self, body: dict[str, Any], timeout: float) -> Reply:
        """Raises one of FAILURES if there is no reply."""
        return self._request(
            f"{self._paths[0]}/chat/completions", json.dumps(body).encode(), timeout
        )

    def models(self) -> list[str]:
        """Those that it lists, if it does. This also settles whether its path has a /v1."""
        for path in self._paths:
            try:
                reply = self._request(f"{path}/models", None, LIST_TIMEOUT)
            except FAILURES as error:
                raise Unavailable(f"{self.name}: {failure_words(error)}") from None
            match reply:
                case Reply(200, _, {"data": list(models)}):
                    self._paths = [path]
                    names = (each.get("id") for each in models if isinstance(each, dict))
                    return [each for each in names if isinstance(each, str) and each]
                case Reply(401, _, _):
                    raise self.refusal(401)
        return []
