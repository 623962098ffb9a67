"""What is sent where, and what is made of the replies."""

import base64
import socket
import threading

import pytest

from engine import EventcapError
from engine.base.errors import Unavailable
from engine.writer.chat import Question
from engine.writer.prompts import LONGEST_ANSWER, NoAnswer, verdict_in
from engine.writer.stills import as_jpeg
from engine.writer.writer import Writer
from tests.support.writers import DROP, HANG, MODEL, coloured_frames, completion, error, mock_writer

KEY = "sk-Tulip-123456"
PICTURES = list(map(as_jpeg, coloured_frames(1, 1, 1)))


def ask(writer, count=1, stop=None):
    question = Question("What?", PICTURES[:count], count - 1)
    return writer.caption(question, stop or threading.Event()).result()


@pytest.mark.parametrize(
    ("base", "typed"),
    [
        *(("/v1", each) for each in ("", "/", "/v1", "/v1/", "/v1/chat/completions", "/api/chat")),
        ("", ""),
        ("/llm/v1", "/llm"),
        ("/v1beta/openai", "/v1beta/openai/"),
    ],
)
def test_a_url_works_as_people_type_it(mock, base, typed):
    mock.base = base
    assert ask(Writer(mock.url + typed)) == "It is red."
    assert mock.requests[0].body["model"] == MODEL


def test_only_this_machine_needs_no_scheme(mock):
    assert ask(Writer(mock.url.removeprefix("http://"))) == "It is red."
    for url in ("", "gpu.example:8000", "ftp://127.0.0.1"):
        with pytest.raises(EventcapError, match="takes a URL that starts with http://"):
            Writer(url)


def test_a_model_must_be_named_unless_there_is_just_one(mock, caplog):
    mock.models = ["a", "b"]
    with pytest.raises(EventcapError, match="it serves a, b; name one with --writer-model"):
        Writer(mock.url)
    mock.first = [error(404)]
    with pytest.raises(Unavailable, match=r"404.*--writer-model \(it serves a, b\)"):
        ask(Writer(mock.url, "c"))
    assert "does not list c, so another model may answer" in caplog.text
    mock.models = None
    with pytest.raises(EventcapError, match="lists no models"):
        Writer(mock.url)
    assert ask(Writer(mock.url, "c")) == "It is red."


@pytest.mark.parametrize(
    "fault", [DROP, error(429), error(503), error(408), (200, b"{", {"Content-Length": 99})]
)
def test_a_passing_fault_is_tried_again(mock, fault):
    mock.first = [fault, fault]
    assert ask(Writer(mock.url)) == "It is red." and len(mock.requests) == 3


@pytest.mark.parametrize(
    ("answer", "cause", "tries"),
    [
        (DROP, "dropped", 3),
        (error(500, "out of\x1b memory"), "500 Internal Server Error: out of memory", 3),
        (error(429), "429", 8),
        (error(400), "400", 1),
        (completion(None, refusal="No."), "refused", 1),
        (error(400, code="content_filter"), "^it refused", 1),
        (completion("", "content_filter"), "refused", 1),
        ("I'm sorry, but I can't help with that.", "refused", 1),
        ("", "empty", 1),
        (" \n…\0", "empty", 1),
        (completion(None), "empty", 1),
        ("<think>A dog, or", "empty", 1),
        (completion("Let me see, the user", "length"), "did not come to an end", 1),
        ((200, b"<html>"), "not a chat completion", 1),
        ((200, {"choices": []}), "not a chat completion", 1),
        (completion(7), "not a chat completion", 1),
        ((200, b"[" * 100_000), "not a chat completion", 1),
        (lambda _: "a" * (5 << 20), "not a chat completion", 1),
    ],
    ids=lambda each: each if isinstance(each, str) and each.isprintable() else "",
)
def test_a_failure_names_its_cause(mock, answer, cause, tries):
    mock.answer = answer
    with pytest.raises(NoAnswer, match=cause):
        ask(Writer(mock.url))
    assert len(mock.requests) == tries


def test_a_request_times_out(mock):
    mock.answer = HANG
    with pytest.raises(NoAnswer, match="does not answer"):
        ask(Writer(mock.url, writer_timeout=0.05))
    assert mock.wait_for(3)


def test_an_endpoint_is_down_once_it_has_long_been_silent_to_several_questions(mock, monkeypatch):
    mock.answer, writer = HANG, Writer(mock.url, writer_timeout=0.05)
    monkeypatch.setattr("engine.writer.chat.LONGEST_SILENCE", 0)
    with pytest.raises(NoAnswer):
        ask(writer)
    with pytest.raises(Unavailable, match="it has answered nothing for"):
        ask(writer, 2)


def test_a_writer_that_is_behind_live_video_gets_the_newest_question(mock):
    gate, writer = threading.Event(), Writer(mock.url, writer_requests=1)
    mock.answer = lambda _: gate.wait(60) and "A dog."
    answers = []
    for text in "abcd":
        answers.append(writer.caption(Question(text, PICTURES[:1], 0, 600), threading.Event()))
        assert mock.wait_for(1)
    gate.set()
    assert all(each.result() for each in answers)
    assert [each.text for each in mock.requests] == list("adcb")


@pytest.mark.parametrize("header", [{"Retry-After": 7}, {"retry-after-ms": 7000}])
def test_a_rate_limit_is_waited_for_as_long_as_it_asks(mock, header):
    class Pauses(list):
        wait = list.append

    mock.first = [error(429, headers=header)]
    assert ask(Writer(mock.url), stop=(pauses := Pauses([0]))) == "It is red."
    assert pauses == [0, 0, pytest.approx(7)]


def test_a_request_that_is_too_much_is_made_again_with_less(mock):
    mock.first = [
        error(400, "At most 1 image(s) may be provided in one request."),
        error(400, "Unsupported parameter: 'max_tokens' is not supported with this model."),
    ]
    writer = Writer(mock.url)
    assert [ask(writer, 3), ask(writer, 2)] == ["It is blue.", "It is green."]
    assert ["max_tokens" in each.body for each in mock.requests] == [True, True, False, False]


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        ("<think>Hm.\nA cat?</think>\n\nA dog runs.", "A dog runs."),
        ("Hm. A cat?</think>A dog runs.", "A dog runs."),
        ('Here is a sentence:\n\n**"A dog runs."**', "A dog runs."),
        ("Mrs. Lee greets Dr. Ito. They smile.", "Mrs. Lee greets Dr. Ito."),
        ("A\x1b[31m dog\r\n\n\N{RIGHT-TO-LEFT OVERRIDE}runs\0\ud800", "A dog runs"),
        ("犬が走る。", "犬が走る。"),
        ("سگ می\N{ZERO WIDTH NON-JOINER}دود", "سگ می\N{ZERO WIDTH NON-JOINER}دود"),
        (completion([{"type": "text", "text": "A dog"}]), "A dog"),
        ("a" * 9999, "a" * (LONGEST_ANSWER - 1) + "…"),
    ],
    ids=lambda _: "",
)
def test_an_answer_becomes_one_plain_line(mock, answer, sentence):
    mock.answer = answer
    assert ask(Writer(mock.url)) == sentence


def test_only_a_plain_yes_or_no_is_a_verdict():
    assert list(map(verdict_in, ["Yes.", "NO", "No, it is a cat", "Answer: yes"])) == [
        *("yes", "no", "no", "yes")
    ]
    for text in ("", "No one can tell", "Nobody", "Yesterday"):
        with pytest.raises(NoAnswer):
            verdict_in(text)


def test_a_key_goes_only_where_it_is_meant_to(mock, monkeypatch):
    def sent():
        ask(Writer(mock.url))
        return mock.requests[-1].headers.get("Authorization")

    monkeypatch.setenv("OPENAI_API_KEY", "other")
    assert sent() is None
    monkeypatch.setenv("OPENAI_BASE_URL", f"{mock.url}0/v1")
    assert sent() is None
    monkeypatch.setenv("OPENAI_BASE_URL", f"{mock.url}/v1")
    assert sent() == "Bearer other"
    monkeypatch.setenv("EVENTCAP_WRITER_KEY", f"{KEY}\n")
    assert sent() == f"Bearer {KEY}"
    monkeypatch.setenv("EVENTCAP_WRITER_KEY", f"{KEY}\n{KEY}")
    with pytest.raises(EventcapError, match=r"^EVENTCAP_WRITER_KEY holds a character"):
        sent()


def test_neither_a_redirect_nor_a_proxy_takes_frames_elsewhere(mock, monkeypatch):
    with mock_writer() as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        mock.answer = error(307, headers={"Location": f"{other.url}/v1/chat/completions"})
        with pytest.raises(Unavailable, match="no redirect is followed"):
            ask(Writer(mock.url))
        assert mock.requests and not (other.requests or other.listings)


@pytest.mark.parametrize("login", ["", "me:Tulip%2F123456@"])
def test_a_secret_that_the_server_echoes_is_not_repeated(mock, monkeypatch, login):
    monkeypatch.setenv("EVENTCAP_WRITER_KEY", KEY)
    token = base64.b64encode(b"me:Tulip/123456").decode() if login else KEY
    echo = f"bad {token}" + " Tulip/123456" * bool(login)
    mock.first = [echo, error(400, echo), error(401, "bad sk-Tul***456")]
    writer = Writer(mock.url.replace("//", f"//{login}"))
    said = [ask(writer)]
    for kind in (NoAnswer, Unavailable):
        with pytest.raises(kind) as raised:
            ask(writer)
        said.append(str(raised.value))
    assert mock.requests[0].headers["Authorization"].endswith(token)
    assert "bad ***" in said[1] and not any("Tul" in each or token in each for each in said)


def test_an_endpoint_that_is_down_is_refused_at_once():
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        with pytest.raises(
            Unavailable, match=r"^--writer http://127.0.0.1:\d+: Connection refused"
        ):
            Writer(f"http://me:Tulip@127.0.0.1:{dead.getsockname()[1]}/Tulip", "a")
