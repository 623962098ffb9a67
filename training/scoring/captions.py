"""Scores of sentences, by the COCO caption evaluator's own tokenizer and scorers."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor import meteor
from pycocoevalcap.tokenizer import ptbtokenizer

from engine.base.errors import EventcapError, first_line


def has_java() -> bool:
    return shutil.which("java") is not None


def ptb_tokenize(sentences: Sequence[str]) -> list[str]:
    """Calls the evaluator's jar itself, since its wrapper writes inside its installed package."""
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    command = [
        "java",
        "-cp",
        str(jar),
        "edu.stanford.nlp.process.PTBTokenizer",
        "-preserveLines",
        "-lowerCase",
    ]
    text = "".join(
        "".join(c if " " <= c <= "~" else " " for c in each) + "\n" for each in sentences
    )
    try:
        lines = subprocess.run(
            command, input=text, capture_output=True, text=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise EventcapError(f"the PTB tokenizer needs Java: {first_line(error)}") from error
    tokens = (line.split() for line in lines.split("\n")[: len(sentences)])
    return [
        " ".join(each for each in line if each not in ptbtokenizer.PUNCTUATIONS) for line in tokens
    ]


def cider_of_each(
    predictions: Mapping[str, str], references: Mapping[str, Sequence[str]]
) -> np.ndarray:
    """Each item's CIDEr times 100, in the order of `references`, which also give the IDF."""
    sentences = [each for clip, own in references.items() for each in (predictions[clip], *own)]
    tokenized = dict(zip(sentences, ptb_tokenize(sentences), strict=True))
    wanted = {clip: [tokenized[each] for each in own] for clip, own in references.items()}
    found = {clip: [tokenized[predictions[clip]]] for clip in references}
    return 100 * np.asarray(Cider().compute_score(wanted, found)[1])


def cider(predictions: Mapping[str, str], references: Mapping[str, Sequence[str]]) -> float:
    return float(cider_of_each(predictions, references).mean())


Pair = tuple[str, str]  # a tokenized prediction and its reference


class Meteor:
    """The evaluator's METEOR 1.5 jar. It is slow to start, so one serves a whole evaluation."""

    def __init__(self) -> None:
        jar = Path(meteor.__file__).with_name(meteor.METEOR_JAR)
        command = ["java", "-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        self._statistics: dict[Pair, str] = {}

    def __enter__(self) -> "Meteor":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def _request(self, *fields: str, lines: int) -> list[str]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            print(
                " ||| ".join(each.replace("|||", "") for each in fields),
                file=self._process.stdin,
                flush=True,
            )
        responses = [self._process.stdout.readline().strip() for _ in range(lines)]
        if not all(responses):
            raise EventcapError("METEOR's Java process stopped; it needs 2 GB of memory")
        return responses

    def score(self, pairs: Sequence[Pair]) -> tuple[float, list[float]]:
        """The corpus-level score, and each pair's."""
        for pair in pairs:
            if pair not in self._statistics:
                (self._statistics[pair],) = self._request("SCORE", pair[1], pair[0], lines=1)
        *each, corpus = map(
            float,
            self._request(
                "EVAL", *(self._statistics[pair] for pair in pairs), lines=len(pairs) + 1
            ),
        )
        return corpus, each
