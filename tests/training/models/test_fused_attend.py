import numpy as np
import pytest
import torch

from tests.support import oracles
from tests.support.gpu import has_gpu
from training.models.captioner import MaskedAttention
from training.models.fused_attend import attend
from training.models.masks import span_mask

SPANS = [(0, 9), (2, 3), (4, 9), (1, 6)]
on_gpu = pytest.mark.skipif(
    not (has_gpu() and torch.cuda.is_available()), reason="needs a GPU and a CUDA torch"
)
DEVICES = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[on_gpu, pytest.mark.gpu])]
)


def inputs(dtype, device, spans=SPANS):
    arrays = oracles.attend_inputs(8, spans)
    floats = [
        torch.tensor(arrays[name], dtype=dtype, device=device)
        for name in ("query", "keys", "values", "weight")
    ]
    return arrays, (
        *(each.requires_grad_() for each in floats),
        torch.tensor(spans, device=device),
        9,
    )


@DEVICES
def test_gradcheck(device):
    assert torch.autograd.gradcheck(
        attend, inputs(torch.float64, device, [*SPANS, (3, 3)])[1], nondet_tol=1e-12
    )


@DEVICES
def test_opcheck(device):
    tests = ("test_schema", "test_autograd_registration", "test_faketensor")
    assert set(
        torch.library.opcheck(attend, inputs(torch.float32, device)[1], test_utils=tests).values()
    ) == {"SUCCESS"}


@DEVICES
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float16, 2e-2)])
def test_the_kernel_and_its_gradients_match_the_plain_module(device, dtype, tolerance):
    arrays, (query, keys, values, weight, spans, longest) = inputs(dtype, device)
    context = attend(query, keys, values, weight, spans, longest)
    np.testing.assert_allclose(
        context.detach().cpu(), oracles.attend_oracle(**arrays), 0, tolerance
    )

    plain, exact = (
        MaskedAttention(8),
        [each.detach().double().requires_grad_() for each in (query, keys, values)],
    )
    plain.weight = torch.nn.Parameter(weight.detach().double())
    wanted = plain(exact[2], exact[1], span_mask(spans, 9), exact[0])
    gradients = torch.autograd.grad(context.square().sum(), (query, keys, values, weight))
    for ours, theirs in zip(
        gradients, torch.autograd.grad(wanted.square().sum(), (*exact, plain.weight)), strict=True
    ):
        torch.testing.assert_close(ours.double(), theirs, atol=tolerance, rtol=tolerance)


def test_tensors_that_disagree_are_refused():
    _, (query, keys, *rest) = inputs(torch.float32, "cpu")
    with pytest.raises(ValueError, match="agree"):
        attend(query, keys[:, :4], *rest)
