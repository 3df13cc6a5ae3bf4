"""PyTorch as a framework. A call bypasses its dispatcher, so this stands in for it.

It is imported with the first tensor.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function

from byoblas import _pytorch_autograd as autograd
from byoblas import _pytorch_keys as keys
from byoblas._binding import EXCHANGE_APIS
from byoblas._call_arguments import each
from byoblas._caller import Call
from byoblas._dlpack import Device
from byoblas._errors import UnsupportedError
from byoblas._frameworks import Array, Framework, Scratch, Shape
from byoblas._pytorch_direct import exchange_api


class _PyTorch(Framework):
    supervises = True
    supplies_scratch = True

    def admit(self, array: Array) -> None:
        kind = type(array)
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(f"expected a plain tensor, but a {kind.__name__} computes its values")
        super().admit(array)
        if api := exchange_api():
            EXCHANGE_APIS[kind] = api

    def device_of(self, array: Array) -> Device | None:
        return super().device_of(keys.require_plain(array))

    def current_stream(self, device: Device) -> int:
        return int(torch.cuda.current_stream(device[1]).cuda_stream)

    def lend(self, array: Array, stream: int | None = None, written: bool = False) -> Any:
        # The tensor itself would let go of its memory on `module.to(...)`, or a new `.data`.
        # A dispatch mode may answer with any tensor.
        return keys.require_plain(array.detach())

    def empty(self, like: Array, shape: Shape, dtype: str) -> Array:
        # Not the exchange API's allocator, whose tensors `record_stream` silently ignores.
        return like.new_empty(shape, dtype=getattr(torch, dtype))

    def allocator(self, like: Array, shape: Shape, dtype: str) -> Callable[[Array], Array]:
        element, dispatched = getattr(torch, dtype), super().allocator(like, shape, dtype)
        if type(like) not in (torch.Tensor, torch.nn.Parameter) or not like.is_cuda:
            return dispatched
        # Inductor's own way takes half the time, but serves only the current device.
        empty, current = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
        device = like.get_device()
        strides = tuple(math.prod(max(n, 1) for n in shape[i + 1 :]) for i in range(len(shape)))
        return lambda x: empty(shape, strides, element) if current() == device else dispatched(x)

    def supervise(self, call: Call) -> Any:
        caller, inputs, out, is_plain = call
        if not is_plain:
            if tracer := keys.tracer():
                raise UnsupportedError(f"{caller.name}: a call cannot be recorded by {tracer}")
            arrays = inputs + call.outputs
            if has_torch_function(arrays):
                return handle_torch_function(caller.byoblas_call, arrays, *inputs, out=out)
            each(keys.require_plain, arrays, caller.labels(inputs))
        outputs = autograd.run(call)
        return outputs[0] if len(outputs) == 1 else outputs

    def note_write(self, array: Array) -> None:
        if not array.is_inference():  # Inference tensors have no version, and are never saved.
            torch.autograd.graph.increment_version(array)

    def scratch(self, like: Array, size: int) -> Scratch:
        memory = torch.empty(size, dtype=torch.uint8, device=like.device)
        return Scratch(memory, memory.data_ptr())

    def empty_cache(self, like: Array) -> bool:
        if not like.is_cuda or torch.cuda.is_current_stream_capturing():
            return False
        before = torch.cuda.memory_reserved(like.device)
        torch.cuda.empty_cache()
        return bool(torch.cuda.memory_reserved(like.device) < before)


PYTORCH = _PyTorch()
