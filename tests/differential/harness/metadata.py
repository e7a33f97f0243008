"""PyTorch's answer to a request for metadata: the CPU kernel's, or FakeTensor's for a GPU."""

import torch
from torch._subclasses import fake_tensor

from .calls import torch_name

NO_FAKE_ANSWER = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
)


def layout_of(tensor):
    return {
        "size": list(tensor.shape),
        "stride": list(tensor.stride()),
        "dtype": torch_name(tensor.dtype),
        "storage_offset": tensor.storage_offset(),
        "device": str(tensor.device),
        "is_conj": tensor.is_conj(),
        "is_neg": tensor.is_neg(),
    }


class Numbering:
    """Gives the inputs ids and storages, and tells which of those an output has."""

    def __init__(self, inputs):
        self.ids = {id(tensor): number for number, tensor in enumerate(inputs)}
        self.storages = {}
        for tensor in inputs:
            self.storages.setdefault(tensor.untyped_storage()._cdata, len(self.storages))
        self.input_storages = len(self.storages)

    def describe(self, value):
        if isinstance(value, list | tuple):
            return [self.describe(element) for element in value]
        if not isinstance(value, torch.Tensor):
            return None
        new = self.input_storages - len(self.storages) - 1
        storage = self.storages.setdefault(value.untyped_storage()._cdata, new)
        return layout_of(value) | {"id": self.ids.get(id(value)), "storage": storage}


def written_ids(call, numbering):
    parameters = call.op._schema.arguments
    values = dict(zip((p.name for p in parameters), call.args, strict=False)) | call.kwargs
    written = [values.get(p.name) for p in parameters if p.is_write]
    tensors = [t for value in written for t in (value if isinstance(value, list) else [value])]
    return sorted({numbering.ids[id(tensor)] for tensor in tensors if tensor is not None})


def ask_kernel(call):
    """Returns the request, and the expected reply or None if PyTorch has none."""
    inputs = call.tensors()
    numbering = Numbering(inputs)
    request, before = call.request(numbering.describe), numbering.describe(inputs)
    try:
        results = call.op(*call.args, **call.kwargs)
    except NO_FAKE_ANSWER:
        return request, None
    except Exception as error:
        return request, {"error": repr(error)}

    if not call.op._schema.returns:
        results = []
    outputs = numbering.describe(results if isinstance(results, list | tuple) else [results])
    returned = {output["id"] for output in outputs if isinstance(output, dict)}
    after = zip(before, numbering.describe(inputs), strict=True)
    changed = [new for old, new in after if old != new and new["id"] not in returned]
    return request, {
        "outputs": outputs,
        "mutated": written_ids(call, numbering),
        "changed": changed,
    }


def ask_fake_cuda(call, device_of=lambda _: "cuda:0", shape_env=None):
    mode = fake_tensor.FakeTensorMode(allow_fallback_kernels=False, shape_env=shape_env)
    mode.cache_enabled = False
    storages = {}

    def on_cuda(tensor):
        real = tensor.untyped_storage()
        storage = storages.setdefault(
            real._cdata, torch.UntypedStorage(real.nbytes(), device="meta")
        )
        meta = torch.empty(0, dtype=tensor.dtype, device="meta")
        meta.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        torch._C._set_conj(meta, tensor.is_conj())
        torch._C._set_neg(meta, tensor.is_neg())
        return fake_tensor.FakeTensor(mode, meta, torch.device(device_of(tensor)))

    fake_call = call.map(on_cuda)
    with mode:
        return ask_kernel(fake_call)
