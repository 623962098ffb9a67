"""The CPU as a device for fp16 buffers, which its kernels do not take."""

import numpy as np

from engine.devices.cpu import CpuDevice, view
from engine.kernels.abi import DTYPES


class WideningDevice(CpuDevice):
    """Gives each fp16 buffer an fp32 twin for the kernels, and rounds their results back."""

    def __init__(self):
        super().__init__()
        self._twins = {}

    def empty(self, shape, dtype):
        buffer = super().empty(shape, dtype)
        self.zero(buffer)
        if dtype is np.float16:
            self._twins[buffer.address] = buffer, np.zeros(shape, np.float32)
        return buffer

    def _widened(self, kernel, args, fields):
        args.dtype, pairs = DTYPES["float32"], []
        for owner, name in fields:
            pairs.append(self._twins[getattr(owner, name)])
            setattr(owner, name, pairs[-1][1].ctypes.data)
        call = kernel(args)

        def run():
            for half, wide in pairs:
                wide[...] = view(half)
            call()
            for half, wide in pairs:
                view(half)[...] = wide

        return run

    def attend(self, args):
        names = ("query", "keys", "values", "weight", "context")
        return self._widened(super().attend, args, [(args, name) for name in names])

    def advance(self, args):
        carried = [
            (carry, name)
            for carry in args.carries[: args.carry_count]
            for name in ("source", "target")
        ]
        return self._widened(super().advance, args, [(args, "logits"), *carried])
