"""Posts to receivers on the loopback address."""

import base64
import socket
import threading
from datetime import UTC, datetime

import pytest

from engine import EventcapError, LiveEvent
from engine.output import webhook
from engine.output.live_records import Entry
from engine.output.webhook import Webhook
from tests.support.streams import receiver, self_signed

NOW = datetime.now(UTC)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_RETRY", 0.01)


def post(hook, *numbers):
    for each in numbers:
        event = LiveEvent(each, each + 1, f"number {each}", 0.5, wall_start=NOW, wall_end=NOW)
        hook.post(Entry("door", event))


def starts(got):
    return [each.body["start"] for each in got.posts]


def test_a_busy_receiver_gets_each_in_order_and_can_tell_a_retry():
    with receiver([503, None, 429, 503, 500, 200]) as got:
        url = got.url.replace("//", "//me:p%2Fw@") + "/in/é?key=1"
        with Webhook(url) as hook:
            post(hook, 0, 1, 2)
    assert (starts(got), hook.failed) == ([0] * 6 + [1, 2], 0)
    assert len({each.body["id"] for each in got.posts}) == 3
    first = got.posts[0]
    assert first.path == "/in/%C3%A9?key=1" and first.headers["Idempotency-Key"] == first.body["id"]
    assert first.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p/w').decode()}"


def test_a_refused_post_is_named_and_holds_up_no_other(caplog):
    with receiver([404, 500, 500, 500]) as got, Webhook(f"{got.url}/Tulip") as hook:
        post(hook, 0, 1, 2)
    assert (starts(got), hook.failed) == ([0, 1, 1, 1, 2], 2)
    lost = [each for each in caplog.messages if "did not deliver" in each]
    assert "number 0" in lost[0] and "404" in lost[0] and "number 1" in lost[1]
    assert "Tulip" not in caplog.text


@pytest.mark.parametrize("status", [302, 307])
def test_no_redirect_is_followed(caplog, status):
    with (
        receiver() as other,
        receiver([status], location=f"{other.url}/Tulip") as got,
        Webhook(got.url) as hook,
    ):
        post(hook, 0)
    assert (other.posts, hook.failed) == ([], 1)
    assert "redirect" in caplog.text and "Tulip" not in caplog.text


def test_a_stuck_receiver_stalls_nothing_and_the_queue_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "MOST_POSTS", 5)
    with receiver(gate=(gate := threading.Event())) as got, Webhook(got.url) as hook:
        post(hook, 0)
        assert got.arrived.wait(30)
        post(hook, *range(1, 20))
        gate.set()
    assert (starts(got), hook.failed) == ([0, 15, 16, 17, 18, 19], 14)
    assert caplog.text.count("did not deliver") == 14


def test_a_dead_or_untrusted_receiver_loses_nothing_in_silence(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(webhook, "LINGER", 0.5)
    with socket.socket() as dead, receiver(certificate=self_signed(tmp_path / "a.pem")) as got:
        dead.bind(("127.0.0.1", 0))
        for url in (f"http://127.0.0.1:{dead.getsockname()[1]}", got.url):
            with Webhook(f"{url}/Tulip") as hook:
                post(hook, 0, 1)
            assert hook.failed == 2
    assert caplog.text.count("did not deliver") == 4
    assert not got.posts and "Tulip" not in caplog.text


@pytest.mark.parametrize(
    "url",
    ["Tulip", "ftp://a/Tulip", "http://me:12/Tulip@a", "http://:80/Tulip", "http://[x]/Tulip"],
)
def test_a_bad_url_is_refused_unquoted(url):
    with pytest.raises(EventcapError, match="--webhook") as error:
        Webhook(url)
    assert "Tulip" not in str(error.value)
