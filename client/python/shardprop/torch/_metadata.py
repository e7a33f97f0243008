"""A question about outputs' sizes, strides and dtypes alone, which DTensor puts to FakeTensor."""

from typing import Any

import torch
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._op_schema import OpSchema

from shardprop import _native
from shardprop.torch._build import with_build_tag
from shardprop.torch._host import cpu_requirement
from shardprop.torch._values import DTYPE_NAMES, DTYPES, Declined, Send, op_facts, plain_value


def _convert(value: Any) -> object:
    if type(value) is not DTensorSpec or value.tensor_meta is None:
        return plain_value(value)
    meta = value.tensor_meta
    return {
        "size": meta.shape,
        "stride": meta.stride,
        "dtype": DTYPE_NAMES[meta.dtype],
        "device": value.mesh.device_type,
    }


def _tensor_meta(output: dict[str, Any]) -> TensorMeta:
    try:
        size = torch.Size(output["size"])
    except TypeError:
        raise Declined("the size depends on values") from None
    return TensorMeta(size, tuple(output["stride"]), DTYPES[output["dtype"]])


def ask_metadata(release: str, schema: OpSchema, send: Send) -> Any:
    name, returns, *_ = op_facts(schema.op)
    if requirement := cpu_requirement(name):
        requirement()
    request = {
        "op": name,
        "args": schema.args_schema,
        "kwargs": schema.kwargs_schema,
        "default_dtype": DTYPE_NAMES[torch.get_default_dtype()],
        "torch": with_build_tag(release),
        "tiers": ["native"],
    }
    outputs = _native.unpack(send(_native.pack(request, _convert)))["outputs"]
    if returns == "nothing":
        return None
    metas = [_tensor_meta(output) if type(output) is dict else None for output in outputs]
    if returns == "tensor":
        return metas[0]
    return metas if returns == "list" else tuple(metas)
