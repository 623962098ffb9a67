"""The decoder's step in float64, and a harness that runs the kernel on NumPy arrays."""

from dataclasses import asdict

import numpy as np

from engine.kernels import abi
from engine.kernels.fused import weight_shapes
from tests.support import oracles

CARRIED = ("h1", "c1", "h2", "c2")
COMPUTED = (*(f"next_{name}" for name in CARRIED), "query", "logits")


def random_weights(width, vocabulary):
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, 2 * width**-0.5, shape).astype(np.float32)
        for name, shape in weight_shapes(width, vocabulary).items()
    }


def with_evidence(weights):
    words, width = weights["embed.weight"].shape
    random = np.random.default_rng(2)
    return weights | {
        "evidence.weight": np.float32(random.normal(0, width**-0.5, (words, width))),
        "evidence.bias": np.float32(random.normal(0, 2, words)),
        "evidence_penalty": np.float32([0.7]),
    }


def word_bias(weights, context):
    """(proposals, 1, vocabulary), or 0 without the evidence head."""
    if "evidence.weight" not in weights:
        return 0
    centred = context - context.mean(-1, keepdims=True)
    standard = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)
    z = standard @ weights["evidence.weight"].T + weights["evidence.bias"]
    return (z + weights["evidence_penalty"] * np.minimum(z, 0))[:, None]


def midway(rules, width, proposals):
    """A search under way: some proposals are done, some beams dead, and some share a parent."""
    random = np.random.default_rng(1)
    spans = [(at % 3, 4 + at) for at in range(proposals)]
    x = oracles.attend_inputs(width, spans) | oracles.first_state(rules, proposals)
    for name in CARRIED:
        shape = (proposals, rules.beams, width) if "2" in name else (proposals, width)
        x[name] = random.uniform(-1, 1, shape).astype(np.float32)
    x["h2"][::2, -1] = x["h2"][::2, 0]
    x["tokens"][:] = random.integers(rules.vocabulary, size=x["tokens"].shape)
    x["scores"][:] = -np.sort(random.uniform(0, 2, x["scores"].shape))
    x["scores"][1::3, 2:] = -np.inf
    x["done"][2::4] = 1
    x["steps"][:] = 2
    x["history"][..., 0] = random.integers(abi.FIRST_WORD, rules.vocabulary, x["tokens"].shape)
    x["history"][..., 1] = x["tokens"]
    return x


def live_beams(x):
    return (x["done"] == 0)[:, None] & np.isfinite(x["scores"])


def step_oracle(weights, x):
    w = {name: each.astype(float) for name, each in weights.items()}

    def lstm(name, inputs, hidden, cell):
        gates = inputs @ w[f"{name}.weight_ih"].T + hidden @ w[f"{name}.weight_hh"].T
        gates = np.split(gates + w[f"{name}.bias_ih"] + w[f"{name}.bias_hh"], 4, -1)
        write, forget, _, read = (0.5 + np.tanh(each / 2) / 2 for each in gates)
        cell = forget * cell + write * np.tanh(gates[2])
        return read * np.tanh(cell), cell

    context = oracles.attend_oracle(*(x[n] for n in ("query", "keys", "values", "weight", "spans")))
    h1, c1 = lstm("lstm1", context, x["h1"], x["c1"])
    joined = np.dstack(np.broadcast_arrays(w["embed.weight"][x["tokens"]], h1[:, None]))
    h2, c2 = lstm("lstm2", joined, x["h2"], x["c2"])
    logits = h2 @ w["output.weight"].T + w["output.bias"] + word_bias(w, context)
    computed = h1, c1, h2, c2, h1 @ w["attention.query.weight"].T, logits
    return dict(zip(COMPUTED, computed, strict=True))


def run_step(device, decoder, rules, x):
    """Every array after one step. What it does not compute is NaN."""
    proposals, width = x["h1"].shape
    blank = {f"next_{name}": x[name].shape for name in CARRIED}
    blank |= {"context": x["h1"].shape, "logits": (proposals, rules.beams, rules.vocabulary)}
    buffers = oracles.upload(
        device, x | {name: np.full(shape, np.nan, np.float32) for name, shape in blank.items()}
    )

    def addresses(kind):
        return {name: buffers[name].address for name, _ in kind._fields_ if name in buffers}

    carries = tuple(
        abi.Carry(buffers[f"next_{name}"].address, buffers[name].address, width, "2" in name)
        for name in CARRIED
    )
    decoder.step(
        abi.AttendArgs(0, proposals, width, **addresses(abi.AttendArgs)),
        abi.AdvanceArgs(
            0,
            proposals,
            **asdict(rules),
            **addresses(abi.AdvanceArgs),
            carry_count=4,
            carries=carries,
        ),
    )()
    return {name: device.read(each) for name, each in buffers.items()}


def check_step(device, open_decoder, int8, width, vocabulary, proposals=7, beams=5, evidence=False):
    """`open_decoder` takes the weights, `int8` and a number of threads."""
    rules, weights = oracles.Rules(beams, vocabulary), random_weights(width, vocabulary)
    weights = with_evidence(weights) if evidence else weights
    x = midway(rules, width, proposals)
    found = run_step(device, open_decoder(list(weights.values()), int8, 3), rules, x)
    live, slack = live_beams(x), 1.5 if evidence else 1  # the head rounds a second product
    for name, wanted in step_oracle(weights, x).items():
        rows = live if wanted.ndim == 3 else live.any(1)
        error = found[name][rows] - wanted[rows]
        assert np.abs(error).max() < (0.2 if int8 else 3e-5) * slack, name
        assert error.std() < 0.03 * slack, name
        assert name == "query" or np.isnan(found[name][~rows]).all(), name
    books = {name: x[name] for name in oracles.first_state(rules, 0)}
    after, parents = oracles.advance_oracle(rules, books, np.nan_to_num(found["logits"]))
    for name, wanted in after.items():
        np.testing.assert_allclose(found[name], wanted, 0, 1e-4, False, name)
    followed = np.take_along_axis(found["next_h2"], parents[..., None], 1)
    np.testing.assert_array_equal(found["h2"][live.any(1)], followed[live.any(1)])


def screenable(width, vocabulary, noise=0.05):
    """Weights whose logits, like a trained model's, come mostly from a few directions of h2."""
    weights, few = random_weights(width, vocabulary), width // 8
    weights["output.weight"][:, :few] *= 12
    weights["output.weight"][:, few:] *= noise * width**0.5 / 2
    weights["lstm2.bias_ih"].reshape(4, width)[3] = np.where(np.arange(width) < few, 3, -3)
    return weights


def check_screen(device, open_decoder, rules, weights):
    """Holds the next words to float64, within int8's error. Returns which beams were screened."""
    x = midway(rules, weights["embed.weight"].shape[1], 7)
    found = run_step(device, open_decoder(list(weights.values()), True, 3), rules, x)
    live, books = live_beams(x), {name: x[name] for name in oracles.first_state(rules, 0)}
    hidden = np.nan_to_num(found["next_h2"]).astype(float)
    bias = weights["output.bias"] + word_bias(weights, np.nan_to_num(found["context"]))
    logits = np.float32(hidden @ weights["output.weight"].T + bias)  # ties stay
    after, _ = oracles.advance_oracle(rules, books, logits)
    np.testing.assert_allclose(found["scores"], after["scores"], 0, 0.3, False)
    np.testing.assert_allclose(found["best_scores"], after["best_scores"], 0, 0.3, False)
    assert (found["tokens"] == after["tokens"])[live.any(1)].mean() > 0.6
    return np.isnan(found["logits"][live]).all(-1)


def some_steps(device, open_decoder, int8):
    """What a step leaves at sizes that fill no vector, with words screened and without."""
    for width, vocabulary, make in ((20, 37, random_weights), (140, 1201, screenable)):
        rules, plain = oracles.Rules(5, vocabulary), make(width, vocabulary)
        for weights in (plain, with_evidence(plain)):
            decoder = open_decoder(list(weights.values()), int8, 2)
            yield run_step(device, decoder, rules, midway(rules, width, 7))


def exercise(device):
    """Every path of the decoder, on a device that is served by another process."""
    for int8 in (False, True):
        for width, vocabulary in ((8, 5), (136, 601)):
            check_step(device, device.open_decoder, int8, width, vocabulary, evidence=width > 8)
    rules = oracles.Rules(5, 1201)
    weights = with_evidence(screenable(136, 1201))
    assert check_screen(device, device.open_decoder, rules, weights).any()
