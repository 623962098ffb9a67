"""Transcribes a video's voices, with Whisper on CTranslate2.

ONNX Runtime runs the same Whisper in about the same time, but its export gives no times of words.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import IO, Any, NamedTuple, cast

import ctranslate2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tokenizers import Tokenizer

from engine.base.errors import EventcapError, first_line
from engine.base.forks import leak_on_fork
from engine.base.watch import check_cancelled
from engine.timed_text.lines import Line, TextOptions, Word
from engine.timed_text.sound import RATE, Sound
from engine.timed_text.tokens import UNSPACED
from engine.timed_text.voice import Window, silero, voiced_windows
from engine.timed_text.whisper_weights import whisper_folder

_FFT, _HOP, _COLUMNS, _STEP = 400, 160, 3000, 0.02  # Whisper's input, and its seconds a position
# Whisper's own tests of a result: the chance of no speech, a token's mean log-probability, and
# how far a loop of words compresses.
_NO_SPEECH, _UNLIKELY, _LOOP = 0.6, -1.0, 2.4
_SURE_LANGUAGE = 0.8
_UNHEARD = 4.0  # seconds of voice after the last word, for which it must have stopped early
_PAUSE, _LONGEST_LINE = 1.5, 100  # seconds and characters
_STARTS_WORD = re.compile(rf"\s|[{UNSPACED}]")
_ENDS_SENTENCE = re.compile(r"(?<!\b(?:Dr|Mr|Ms|St))(?<!\bMrs)(?<!\b[A-Z])[.?!。\uff1f\uff01]\W*$")


class _Heard(NamedTuple):
    text: str  # with any space before it
    start: float
    end: float
    confidence: float  # of its least likely token


@cache
def _mel_filters(count: int) -> np.ndarray:
    """Slaney's, which are linear up to 1 kHz."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    low, middle, high, hertz = edges[:-2], edges[1:-1], edges[2:], np.fft.rfftfreq(_FFT, 1 / RATE)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)


def log_mel(samples: np.ndarray, count: int) -> np.ndarray:
    """(1, count, 3000), of up to 30 seconds."""
    padded = np.pad(np.pad(samples, (0, _COLUMNS * _HOP - len(samples))), _FFT // 2, "reflect")
    frames = sliding_window_view(padded, _FFT)[:-1:_HOP] * np.hanning(_FFT + 1)[:-1].astype("f4")
    power = np.ascontiguousarray(np.abs(np.fft.rfft(frames)).T, np.float32) ** 2
    # Not a matrix product: BLAS's threads would spin on after it, and hold up Whisper's.
    mels = [(each[each > 0, None] * power[each > 0]).sum(0) for each in _mel_filters(count)]
    logs = np.log10(np.maximum(mels, 1e-10))
    return np.ascontiguousarray((np.maximum(logs, logs.max() - 8) + 4)[None] / 4, np.float32)


def _is_loop(text: str) -> bool:
    return len(text.encode()) > _LOOP * len(zlib.compress(text.encode()))


def _line(words: list[_Heard]) -> Line:
    text, places = "", []
    for word in words:
        text += word.text if text else word.text.lstrip()
        places.append(Word(len(text) - len(word.text.lstrip()), *word[1:]))
    return Line(words[0].start, words[-1].end, text, tuple(places))


def _sentences(words: Iterable[_Heard]) -> Iterator[Line]:
    held: list[_Heard] = []
    for word in words:
        if held:
            length, last = sum(len(each.text) for each in held), held[-1]
            is_long = length > (_LONGEST_LINE if last.text[-1] in ",;、，" else 2 * _LONGEST_LINE)  # noqa: RUF001
            if is_long or word.start - last.end > _PAUSE or _ENDS_SENTENCE.search(last.text):
                yield _line(held)
                held = []
        held.append(word)
    if held:
        yield _line(held)


class Transcriber:
    """Threads may share it."""

    def __init__(self, options: TextOptions, threads: int) -> None:
        folder = whisper_folder(name := str(options.speech))
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self.model = leak_on_fork(
                lambda: ctranslate2.models.Whisper(
                    str(folder), compute_type="int8", intra_threads=threads
                )
            )
        except Exception as error:  # the tokenizer's have no class of their own
            raise EventcapError(f"{name}: not a Whisper model ({first_line(error)})") from error
        self._id = cast(Callable[[str], int], self._tokenizer.token_to_id)
        code = options.language
        self._language = code and f"<|{re.split('[-_]', code.lower())[0]}|>"
        first = self._id("<|startoftranscript|>") + 1
        known = range(
            first, first + (self.model.num_languages if self.model.is_multilingual else 1)
        )
        if self._language and self._id(self._language) not in known:
            raise EventcapError(f"{name} knows no language {code!r}; give a code such as en or de")

    def _prompt(self, encoded: Any, votes: Counter[str]) -> list[int]:
        """A window that is unsure of its language takes that of the video so far."""
        tokens = ["<|startoftranscript|>"]
        if self.model.is_multilingual:
            if not (language := self._language):
                language, chance = (chances := self.model.detect_language(encoded)[0])[0]
                votes.update(dict(chances[:4]))
                language = language if chance >= _SURE_LANGUAGE else votes.most_common(1)[0][0]
            tokens += [language, "<|transcribe|>"]
        return list(map(self._id, tokens))

    def _tokens(self, encoded: Any, prompt: list[int], seconds: float) -> list[int]:
        """None that are invented. A loop gets a second try, in which nothing may repeat."""
        most = len(prompt) + min(int(16 + 14 * seconds), 440)
        for settings in ({"beam_size": 1}, {"beam_size": 3, "no_repeat_ngram_size": 4}):
            (result,) = self.model.generate(
                encoded,
                [[*prompt, self._id("<|notimestamps|>")]],
                max_length=min(2 * most, 448),
                return_scores=True,
                return_no_speech_prob=True,
                **settings,
            )
            tokens = [each for each in result.sequences_ids[0] if each < self._id("<|endoftext|>")]
            is_likely = result.scores[0] > _UNLIKELY
            if result.no_speech_prob > _NO_SPEECH and not is_likely:
                return []
            if not _is_loop(self._tokenizer.decode(tokens)):
                return tokens if result.scores[0] > 1.5 * _UNLIKELY else []
        return []

    def _words(self, tokens: list[int], times: np.ndarray, chances: list[float]) -> list[_Heard]:
        """`times` has the start of each token and the end. A character may take several tokens."""
        words, first = list[_Heard](), 0
        for stop in range(1, len(tokens) + 1):
            piece = self._tokenizer.decode(tokens[first:stop])
            if "\ufffd" in piece and stop - first < 4:
                continue
            chance = round(min(chances[first:stop]), 2)
            word = _Heard(piece.replace("\ufffd", ""), times[first], times[stop], chance)
            if words and not _STARTS_WORD.match(word.text):
                before = words.pop()
                if any(map(str.isalnum, word.text)):  # a mark's time is the pause after it
                    before = before._replace(
                        end=word.end, confidence=min(before.confidence, chance)
                    )
                word = before._replace(text=before.text + word.text)
            words.append(word)
            first = stop
        return [each for each in words if each.text.strip()]

    def _heard(self, window: Window, votes: Counter[str]) -> Iterator[_Heard]:
        check_cancelled()
        seconds = len(window.samples) / RATE
        features = log_mel(window.samples, self.model.n_mels)
        encoded = self.model.encode(ctranslate2.StorageView.from_array(features))
        prompt = self._prompt(encoded, votes)
        if not (tokens := self._tokens(encoded, prompt, seconds)):
            return
        (aligned,) = self.model.align(encoded, prompt, [tokens], len(window.samples) // _HOP)
        token_at, position = np.array(aligned.alignments).T
        firsts = np.searchsorted(token_at, np.arange(len(tokens) + 1))
        times = _STEP * position[np.minimum(firsts, len(position) - 1)]
        words = self._words(tokens, times, aligned.text_token_probs)
        if not any(each.isalnum() for word in words for each in word.text):
            return
        for text, start, end, confidence in words:
            yield _Heard(text, *window.in_video(start, end), confidence)
        if 1 < words[-1].end < seconds - _UNHEARD:
            yield from self._heard(window.after(words[-1].end), votes)

    def __call__(self, file: IO[bytes], name: object) -> tuple[list[Line], str | None]:
        sound, votes = Sound(file, name), Counter[str]()
        windows = voiced_windows(sound, silero())
        lines = list(_sentences(word for each in windows for word in self._heard(each, votes)))
        return lines, sound.damage
