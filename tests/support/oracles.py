"""`attend` and `advance` in float64, and harnesses that run a device's kernels on NumPy arrays."""

import copy
from dataclasses import asdict, dataclass

import numpy as np

from engine.kernels import abi


def upload(device, arrays):
    buffers = {name: device.empty(x.shape, x.dtype.type) for name, x in arrays.items()}
    for name, array in arrays.items():
        device.write(buffers[name], array)
    return buffers


def attend_inputs(width, spans, dtype=np.float32, seed=0):
    """Weights large enough that a few frames take most of the softmax."""
    random, spans = np.random.default_rng(seed), np.array(spans, np.int32)
    frames = int(spans.max())
    shapes = {"query": (len(spans), width), "keys": (frames, width), "values": (frames, width)}
    arrays = {name: random.normal(size=shape) for name, shape in shapes.items()}
    arrays["weight"] = random.normal(size=width) * 5 / width**0.5
    return {name: x.astype(dtype) for name, x in arrays.items()} | {"spans": spans}


def attend_oracle(query, keys, values, weight, spans):
    context = np.zeros(query.shape)
    for row, (first, stop) in enumerate(spans):
        if stop > first:
            scores = np.tanh(keys[first:stop].astype(float) + query[row]) @ weight.astype(float)
            shares = np.exp(scores - scores.max())
            context[row] = shares @ values[first:stop] / shares.sum()
    return context


def run_attend(device, arrays):
    query = arrays["query"]
    buffers = upload(device, arrays | {"context": np.full_like(query, np.nan)})
    addresses = {name: each.address for name, each in buffers.items()}
    device.attend(abi.AttendArgs(abi.DTYPES[query.dtype.name], *query.shape, **addresses))()
    return device.read(buffers["context"])


@dataclass
class Rules:
    beams: int
    vocabulary: int
    max_words: int = 6
    min_words: int = 1
    no_repeat: int = 0
    length_penalty: float = 0.7


def first_state(rules, proposals):
    scores = np.full((proposals, rules.beams), -np.inf, np.float32)
    scores[:, 0] = 0
    return {
        "steps": np.zeros(proposals, np.int32),
        "done": np.zeros(proposals, np.int32),
        "tokens": np.full((proposals, rules.beams), abi.START, np.int32),
        "scores": scores,
        "history": np.zeros((proposals, rules.beams, rules.max_words), np.int32),
        "best_words": np.zeros((proposals, rules.max_words), np.int32),
        "best_scores": np.full((proposals, 2), -np.inf, np.float32),
    }


def _has_repeat(words, run):
    runs = [tuple(words[at : at + run]) for at in range(len(words) - run + 1)]
    return run > 0 and len(set(runs)) < len(runs)


def advance_oracle(rules, state, logits):
    """The next state, and each beam's parent."""
    state, logits = copy.deepcopy(state), logits.astype(float)
    logits -= logits.max(-1, keepdims=True)
    totals = state["scores"][..., None] + logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    parents = np.zeros(state["tokens"].shape, int)

    def finish(p, words, tokens, total):
        if (score := np.float32(total / tokens**rules.length_penalty)) > state["best_scores"][p, 0]:
            state["best_scores"][p] = score, total / tokens
            state["best_words"][p] = words + [abi.PAD] * (rules.max_words - len(words))

    for p in np.flatnonzero(state["done"] == 0):
        length = int(state["steps"][p])
        before = state["history"][p, :, :length].tolist()
        for beam in range(rules.beams if length >= rules.min_words else 0):
            finish(p, before[beam], length + 1, totals[p, beam, abi.END])
        kept = []
        for flat in np.argsort(-totals[p].ravel(), kind="stable").tolist():
            beam, word = divmod(flat, rules.vocabulary)
            if len(kept) == rules.beams or totals[p, beam, word] == -np.inf:
                break
            if word >= abi.FIRST_WORD and not _has_repeat([*before[beam], word], rules.no_repeat):
                kept.append((totals[p, beam, word], beam, word))
        kept += [(-np.inf, 0, abi.PAD)] * (rules.beams - len(kept))
        state["scores"][p], parents[p], state["tokens"][p] = zip(*kept, strict=True)
        state["history"][p, :, : length + 1] = [[*before[beam], word] for _, beam, word in kept]
        state["steps"][p] += 1
        if last := length + 1 == rules.max_words:
            finish(p, state["history"][p, 0].tolist(), rules.max_words, kept[0][0])
        reach = np.float32([each[0] / rules.max_words**rules.length_penalty for each in kept])
        can_win = reach > state["best_scores"][p, 0]
        state["scores"][p, ~can_win] = -np.inf
        state["done"][p] = last or not can_win.any()
    return state, parents


def run_advance(device, rules, state, logits, per_beam, per_proposal):
    """The next state, and where the two carried arrays went. Rows left alone are NaN."""
    carried = {"beam_source": per_beam, "proposal_source": per_proposal}
    for kind in ("beam", "proposal"):
        carried[f"{kind}_target"] = np.full_like(carried[f"{kind}_source"], np.nan)
    moved, buffers = upload(device, carried), upload(device, state | {"logits": logits})
    carries = tuple(
        abi.Carry(
            moved[f"{kind}_source"].address, moved[f"{kind}_target"].address, x.shape[-1], flag
        )
        for kind, x, flag in (("beam", per_beam, 1), ("proposal", per_proposal, 0))
    )
    device.advance(
        abi.AdvanceArgs(
            abi.DTYPES[logits.dtype.name],
            len(logits),
            **asdict(rules),
            **{name: each.address for name, each in buffers.items()},
            carry_count=2,
            carries=carries,
        )
    )()
    after = {name: device.read(buffers[name]) for name in state}
    return after, device.read(moved["beam_target"]), device.read(moved["proposal_target"])


def check_search(device, rules, make_logits, proposals=3, dtype=np.float32, carry_width=5):
    """Runs a whole search, holding each step to the oracle's. Returns the last state."""
    random, state = np.random.default_rng(1), first_state(rules, proposals)
    while not state["done"].all():
        logits = make_logits(random, (proposals, rules.beams, rules.vocabulary)).astype(dtype)
        per_beam = random.normal(size=(proposals, rules.beams, carry_width)).astype(dtype)
        per_proposal = random.normal(size=(proposals, carry_width)).astype(dtype)
        wanted, parents = advance_oracle(rules, state, logits)
        found, beam_rows, proposal_rows = run_advance(
            device, rules, state, logits, per_beam, per_proposal
        )
        for name in state:
            tolerance = 1e-4 if name.endswith("scores") else 0
            np.testing.assert_allclose(found[name], wanted[name], 0, tolerance, False, name)
        live = state["done"] == 0
        np.testing.assert_array_equal(
            beam_rows[live], np.take_along_axis(per_beam, parents[..., None], 1)[live]
        )
        np.testing.assert_array_equal(proposal_rows[live], per_proposal[live])
        assert np.isnan(beam_rows[~live]).all()
        state = found
    return state


def peaked(random, shape):
    logits = random.normal(0, 4, shape)
    logits[..., : abi.FIRST_WORD] += 6  # so that sentences end, and special tokens tempt
    return logits


def tied(random, shape):
    """Every beam gets the same row, which holds only three values."""
    return np.broadcast_to(random.choice(random.normal(0, 2, 3), shape[-1]), shape)


def check_attend(device, width, spans, dtype=np.float32):
    arrays = attend_inputs(width, spans, dtype)
    tolerance = 2e-5 if dtype == np.float32 else 2e-3  # fp16 rounds only the result
    np.testing.assert_allclose(
        run_attend(device, arrays), attend_oracle(**arrays), 0, tolerance, equal_nan=False
    )


SPANS = [(0, 1), (0, 131), (130, 131), (7, 40), (5, 5), (39, 42)]
RULES = [
    Rules(beams=1, vocabulary=5),
    Rules(beams=5, vocabulary=6, no_repeat=1),  # runs out of words, so beams die
    Rules(beams=3, vocabulary=7, no_repeat=2, max_words=9, min_words=7),
    Rules(beams=2, vocabulary=7, no_repeat=3, max_words=40, min_words=20),
    Rules(beams=5, vocabulary=133, length_penalty=0.0),
    Rules(beams=5, vocabulary=6001, max_words=3, no_repeat=1),
    Rules(beams=16, vocabulary=1201, max_words=3, length_penalty=1.0),
]
