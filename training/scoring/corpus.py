"""The COCO evaluator's figures for a test set that has several references for each sentence."""

from collections.abc import Sequence

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from training.scoring.captions import ptb_tokenize


def corpus_scores(written: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Times 100. It needs Java."""
    sentences = [*written, *(each for own in references for each in own)]
    tokenized = dict(zip(sentences, ptb_tokenize(sentences), strict=True))
    wanted = {at: [tokenized[each] for each in own] for at, own in enumerate(references)}
    found = {at: [tokenized[each]] for at, each in enumerate(written)}
    bleu = Bleu(4).compute_score(wanted, found, verbose=0)[0]
    scores = {f"BLEU-{n}": each for n, each in enumerate(bleu, 1)}
    scores["METEOR"] = Meteor().compute_score(wanted, found)[0]
    scores["ROUGE-L"] = Rouge().compute_score(wanted, found)[0]
    scores["CIDEr"] = Cider().compute_score(wanted, found)[0]
    return {name: 100 * float(each) for name, each in scores.items()}
