"""A graph's `step`: what FSDP2, checkpointing and the optimizer do around its nodes."""

from typing import Any

from torch.distributed.fsdp._fully_shard._fsdp_param import FSDPParam

from shardprop.torch._capture.arguments import Arguments
from shardprop.torch._capture.patterns import is_inside
from shardprop.torch._capture.spans import Spans
from shardprop.torch._capture.tensor_parallel import missing_prefix
from shardprop.torch._descriptors import constant_name

# From 2.15 on, FSDP2 reduces in the stored dtype unless told otherwise, and casts to that before it
# all-reduces what tensor parallelism has left partial.
WIDENS_GRADIENTS = hasattr(FSDPParam, "unsharded_grad_dtype")


def reduce_dtype(given: Arguments) -> Any:
    stored = (p.dtype for p in given.model.parameters() if p.requires_grad and WIDENS_GRADIENTS)
    return given.mp_policy and (given.mp_policy.reduce_dtype or next(stored, None))


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _parameters(given: Arguments, units: list[str], gradients: dict[str, int]) -> list[Any]:
    numbers, described = {path: number for number, path in enumerate(units)}, []
    for name, parameter in given.model.named_parameters():
        innermost = max((path for path in units if is_inside(name, path)), key=len, default="")
        fields = {"input": name, "dtype": constant_name(parameter.dtype)}
        known = {"unit": numbers.get(innermost), "gradient": gradients.get(name)}
        described.append(fields | _without_none(known))
    return described


def _setup(given: Arguments) -> dict[str, Any]:
    """What `shardprop plan` needs to write the lines that set the model up."""
    has_strings = any(isinstance(style, str) for style in (given.tp_plan or {}).values())
    setup = {
        "units": list(given.fully_shard or ()),
        "checkpointed": list(given.checkpoint or given.fully_shard or ()),
        "param_dtype": given.param_dtype and constant_name(given.param_dtype),
        "reshard_after_forward": given.reshard_after_forward,
        "tp_plan": "transformers" if has_strings else "styles" if given.tp_plan else None,
        "tp_prefix": missing_prefix(given.tp_plan, given.modules) if given.tp_plan else None,
        "loss_parallel": given.loss_parallel,
    }
    return _without_none(setup)


def describe_step(
    given: Arguments, spans: Spans, batch_dims: dict[str, int], gradients: dict[str, int]
) -> dict[str, Any]:
    """`gradients` has the position of each parameter's among the outputs."""
    reshards, dtype = given.reshard_after_forward, reduce_dtype(given)
    units: list[dict[str, Any]] = [
        unit | {"reshards": bool(unit["module"]) if reshards is None else reshards}
        for unit in spans.units()
    ]
    step = {
        "data_dims": given.data_dims,
        "batch": batch_dims,
        "parameters": _parameters(given, [unit["module"] for unit in units], gradients),
        "buffers": [name for name, _ in given.model.named_buffers()],
        "units": units,
        "checkpointed": spans.checkpointed(),
        "checkpointing": "selective" if given.selective else "full" if given.checkpoint else "none",
        "optimizer": given.optimizer,
        "reduce_dtype": dtype and constant_name(dtype),
        "_setup": _setup(given),
    }
    return _without_none(step)
