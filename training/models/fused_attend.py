"""csrc's `attend` as the torch operator `eventcap::attend`.

The forward pass is the fused kernel, so the steps of a sequence keep no proposals x frames x width
tensors for the backward pass. That recomputes them, one step at a time, with torch's operators.
"""

from typing import Any

import torch
from torch import Tensor

from engine.devices.cpu import CpuDevice
from engine.kernels.abi import DTYPES, AttendArgs
from training.models.masks import mask_logits

_WORKSPACE_FLOATS = 1 << 20


def span_frames(spans: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """(P, longest) each: each span's frames, padded with frame 0, and which are not padding."""
    frames = spans[:, :1].long() + torch.arange(longest, device=spans.device)
    inside = frames < spans[:, 1:]
    return frames * inside, inside


def _unfused(
    query: Tensor, keys: Tensor, weight: Tensor, spans: Tensor, longest: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each span's frames, their tanh and their softmax, in at least fp32."""
    frames, inside = span_frames(spans, longest)
    dtype = torch.promote_types(query.dtype, torch.float32)
    hidden = (keys[frames].to(dtype) + query[:, None]).tanh()
    return frames, hidden, mask_logits(hidden @ weight.to(dtype), inside).softmax(-1) * inside


def _launch(args: AttendArgs, device: torch.device) -> None:
    if device.type == "cpu":
        CpuDevice().attend(args)()
        return
    from engine.devices.cuda import primary_context
    from engine.devices.driver import using

    context, kernels = primary_context(device.index)
    with torch.cuda.device(device), using(context):
        workspace = torch.empty(_WORKSPACE_FLOATS, dtype=torch.float32, device=device)
        kernels.run(
            args, torch.cuda.current_stream().cuda_stream, workspace.data_ptr(), _WORKSPACE_FLOATS
        )


@torch.library.custom_op("eventcap::attend", mutates_args=())
def attend(
    query: Tensor, keys: Tensor, values: Tensor, weight: Tensor, spans: Tensor, longest: int
) -> Tensor:
    """query (P, H), keys and values (frames, H), weight (H), and spans (P, 2) of first and stop.

    Spans must lie within the frames, and none be longer than `longest`. The kernels take fp32, and
    on a GPU fp16; any other dtype is computed by torch's operators.
    """
    tensors = {"query": query, "keys": keys, "values": values, "weight": weight}
    if (
        keys.shape != values.shape
        or not query.shape[1:] == keys.shape[1:] == weight.shape
        or spans.shape != (len(query), 2)
        or any(
            (each.dtype, each.device) != (query.dtype, spans.device) for each in tensors.values()
        )
    ):
        raise ValueError("attend's tensors must agree in width, dtype and device")
    if not (query.dtype == torch.float32 or (query.dtype == torch.float16 and query.is_cuda)):
        frames, _, probs = _unfused(query, keys, weight, spans, longest)
        return (probs[..., None] * values[frames]).sum(1).to(query.dtype)

    context = query.new_empty(query.shape)
    tensors = {name: each.contiguous() for name, each in (tensors | {"spans": spans.int()}).items()}
    addresses = {name: each.data_ptr() for name, each in tensors.items()}
    dtype = DTYPES[str(query.dtype).removeprefix("torch.")]
    _launch(AttendArgs(dtype, *query.shape, context=context.data_ptr(), **addresses), query.device)
    return context


@attend.register_fake
def _(
    query: Tensor, keys: Tensor, values: Tensor, weight: Tensor, spans: Tensor, longest: int
) -> Tensor:
    return query.new_empty(query.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:-1])
    ctx.longest = inputs[-1]


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    query, keys, values, weight, spans = ctx.saved_tensors
    frames, hidden, probs = _unfused(query, keys, weight, spans, ctx.longest)
    gradient = gradient.to(hidden.dtype)[:, None]
    grad_probs = (values[frames] * gradient).sum(-1)
    grad_scores = (probs * (grad_probs - (probs * grad_probs).sum(-1, keepdim=True)))[..., None]
    grad_hidden = grad_scores * weight * (1 - hidden.square())

    def per_frame(rows: Tensor) -> Tensor:
        return rows.new_zeros(keys.shape).index_add(0, frames.flatten(), rows.flatten(0, 1))

    gradients = (
        grad_hidden.sum(1),
        per_frame(grad_hidden),
        per_frame(probs[..., None] * gradient),
        (grad_scores * hidden).sum((0, 1)),
    )
    return *(each.to(query.dtype) for each in gradients), None, None


attend.register_autograd(_backward, setup_context=_save)
