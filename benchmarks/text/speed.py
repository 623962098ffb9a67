"""Times --speech beside its runtime alone, --screen-text, and a search of many transcripts."""

import itertools
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from benchmarks.archive import fill
from engine import Captioner, Hit
from engine.extraction.cache import CacheFolder
from engine.timed_text.lines import RAPIDOCR, WHISPER, Line, TextOptions, Word
from engine.timed_text.sound import RATE, Sound
from engine.timed_text.store import SPEECH, Stored, TextStore

_OPTIONS = TextOptions(WHISPER, RAPIDOCR)
_WORDS_AN_HOUR = 9000
_QUERIES = (
    "Okonkwo",
    "the green turtles of Sao Tome",
    "Ingrid Lindkvist",
    "the",
    "raise an exception",
    "a man throws a javelin",
)


def _timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def _show(name: str, spent: tuple[float, float], seconds: float) -> None:
    print(
        f"{name}: {spent[0]:.1f} s ({spent[1]:.1f} s of CPU), {seconds / spent[0]:.1f} x real time"
    )


def speech(videos: list[Path], threads: int) -> None:
    """The runtime gets features that are ready, and does what we ask of it for any window: finds
    the language, the words and their times. Cut every 30 s, and not in pauses, it may drop words,
    and so do less. The counts of words show that."""
    import ctranslate2
    from tokenizers import Tokenizer

    from engine.timed_text.speech import Transcriber, log_mel
    from engine.timed_text.voice import silero, voiced_windows
    from engine.timed_text.whisper_weights import whisper_folder

    transcriber = Transcriber(_OPTIONS, threads)
    model = transcriber.model
    tokenizer = Tokenizer.from_file(str(whisper_folder(WHISPER) / "tokenizer.json"))
    ids = tokenizer.token_to_id

    def ours(video: Path) -> Iterator[str]:
        with video.open("rb") as file:
            yield from (each.text for each in transcriber(file, video)[0])

    def alone(windows: list[tuple[np.ndarray, int]]) -> Iterator[str]:
        for features, columns in windows:
            encoded = model.encode(ctranslate2.StorageView.from_array(features))
            language = model.detect_language(encoded)[0][0][0]
            prompt = [ids(each) for each in ("<|startoftranscript|>", language, "<|transcribe|>")]
            (found,) = model.generate(encoded, [[*prompt, ids("<|notimestamps|>")]], beam_size=1)
            model.align(encoded, prompt, found.sequences_ids, columns)
            yield tokenizer.decode(found.sequences_ids[0])

    def ready(parts: Iterable[np.ndarray]) -> list[tuple[np.ndarray, int]]:
        return [(log_mel(p[: 30 * RATE], model.n_mels), min(len(p) // 160, 3000)) for p in parts]

    names = "--speech", "CTranslate2 on the same windows", "CTranslate2 on each 30 s"
    seconds, spent, texts = 0.0, np.zeros((3, 2)), [list[str]() for _ in names]
    for at, video in enumerate(videos):
        with video.open("rb") as file:
            sound = np.concatenate(list(Sound(file, video)))
        same = ready(each.samples for each in voiced_windows([sound], silero()))
        even = ready(np.split(sound, range(30 * RATE, len(sound) - RATE, 30 * RATE)))
        list(alone(even[:1] if at == 0 else []))  # to warm up
        for row, lines in enumerate((ours(video), alone(same), alone(even))):
            spent[row] += _timed(partial(texts[row].extend, lines))
        seconds += len(sound) / RATE
    for name, own, text in zip(names, spent, texts, strict=True):
        _show(f"{name}, {len(' '.join(text).split())} words", tuple(own), seconds)
    for name, own in zip(names[1:], spent[1:], strict=True):
        print("--speech over {}: {:.2f} ({:.2f} by CPU)".format(name, *spent[0] / own))


def screen_text(videos: list[Path], threads: int) -> None:
    """Decoding is included."""
    from engine.timed_text.screen import ScreenReader

    reader, lines, spent = ScreenReader(_OPTIONS, threads), list[list[Line]](), np.zeros(2)
    for video in videos:
        with video.open("rb") as file:
            spent += _timed(lambda: lines.append(reader(file, video)[0]))  # noqa: B023
    _show(
        "--screen-text", (spent[0], spent[1]), sum(max(each.end for each in own) for own in lines)
    )


def _write_transcripts(store: TextStore, contents: list[str], hours: float) -> None:
    """Real English sentences, from Python's manual, with a made-up name in every other one."""
    text = re.sub(r"[^A-Za-z.,' ]+", " ", " ".join(topics.values()))
    sentences = [words for each in text.split(". ") if 5 < len(words := each.split()) < 30]
    choose, syllables = (
        random.Random(0),
        list(map("".join, itertools.product("bdklmnrstv", "aeiou"))),
    )
    for at, content in enumerate(contents):
        lines, clock = list[Line](), 0.0
        while clock < 3600 * hours / len(contents):
            words = choose.choice(sentences)[:]
            if len(lines) % 2:
                words[3] = "".join(choose.choices(syllables, k=choose.randint(2, 4)))
            if at % 97 == 96 and len(lines) == 5:
                words = "Okonkwo and Ingrid Lindqvist saw the green turtles of São Tomé".split()  # noqa: SIM905
            step, places = (
                3600 / _WORDS_AN_HOUR,
                itertools.accumulate(len(w) + 1 for w in words[:-1]),
            )
            times = [round(clock + step * each, 2) for each in range(len(words) + 1)]
            own = tuple(map(Word, (0, *places), times, times[1:]))
            lines.append(Line(clock, clock := times[-1], " ".join(words), own))
        store.write(content, SPEECH, Stored("", [lines]))


def search(features: Path, root: Path, hours: float) -> None:
    """A warm query of the picture and the text together, in the cache of benchmarks.archive."""
    videos = fill(root, sorted(features.glob("*.npy")), hours)
    if not (store := TextStore(root)).listed():
        _write_transcripts(store, list(CacheFolder(root).videos()), hours)
    captioner = Captioner(cache=root)
    wall, cpu = _timed(lambda: captioner.search("a first query"))
    print(f"{hours:g} hours in {videos} videos; a first query: {wall:.1f} s ({cpu:.1f} s of CPU)")
    for query in _QUERIES:
        hits: list[Hit] = []
        wall, cpu = _timed(lambda: hits.extend(captioner.search(query)))  # noqa: B023
        said = sum(each.evidence == "said" for each in hits)
        print(f"{wall:.2f} s ({cpu:.2f} s of CPU), {said} of {len(hits)} hits said: {query}")
