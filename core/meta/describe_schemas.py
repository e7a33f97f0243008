"""Prints, as JSON, what schemas.inc says of each aten op in the installed PyTorch."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torchgen
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._decompositions import DecompShardingStrategy

TYPES = {
    "Tensor": "TENSOR",
    "List[Tensor]": "TENSORS",
    "List[Optional[Tensor]]": "OPTIONAL_TENSORS",
    "number": "SCALAR",
    "List[number]": "SCALARS",
    "int": "INT",
    "List[int]": "INTS",
    "float": "FLOAT",
    "List[float]": "FLOATS",
    "bool": "BOOL",
    "List[bool]": "BOOLS",
    "str": "STRING",
    "ScalarType": "DTYPE",
    "Device": "DEVICE",
    "Layout": "LAYOUT",
    "MemoryFormat": "FORMAT",
}
FACTORY_OPTIONS = ("dtype", "layout", "device", "pin_memory")
LIST_OP = re.compile(r"_(amp_)?foreach_|_fused_(adamw?|sgd|adagrad)_?$")
INT64_SCALAR_TYPE = 4

# The foreach ops whose elements do not run the op of the same name and parameters.
RENAMED_ELEMENTS = {"maximum": "clamp_min", "minimum": "clamp_max"}
IRREGULAR_ELEMENTS = {
    "addcdiv": "addcdiv",
    "addcmul": "addcmul",
    "norm": "linalg_vector_norm",
    "powsum": "linalg__powsum",
}


def base_name(op: Any) -> str:
    return str(op).split(".")[1]


@cache
def aten_ops() -> list[Any]:
    ops = []
    for qualified in torch._C._dispatch_get_all_op_names():
        if qualified.startswith("aten::"):
            name, _, overload = qualified.removeprefix("aten::").partition(".")
            ops.append(getattr(getattr(torch.ops.aten, name), overload or "default"))
    return sorted(ops, key=str)


def is_inplace(op: Any) -> bool:
    named_so = re.search(r"[^_]_$|^__i[a-z]+__$", base_name(op))
    return bool(named_so and op._schema.arguments and op._schema.arguments[0].is_write)


def is_out(op: Any) -> bool:
    return any(argument.is_out for argument in op._schema.arguments)


def signature(op: Any, without: tuple[str, ...] = ()) -> tuple[str, ...]:
    name = base_name(op)
    if is_inplace(op):
        name = "__" + name[3:] if name.startswith("__i") else name[:-1]
    kept = [a for a in op._schema.arguments if not a.is_out and a.name not in without]
    return (name, *(str(argument.real_type) for argument in kept))


@cache
def bases() -> dict[Any, Any]:
    """Maps each in-place and out= op to the functional op with the same parameters."""
    functional = [op for op in aten_ops() if not is_inplace(op) and not is_out(op)]
    exact = {signature(op): op for op in functional}
    factories = {
        signature(op, FACTORY_OPTIONS): op
        for op in functional
        if any(argument.name == "pin_memory" for argument in op._schema.arguments)
    }
    found = {}
    for op in aten_ops():
        if is_inplace(op) or is_out(op):
            found[op] = exact.get(signature(op)) or factories.get(signature(op))
    return {op: base for op, base in found.items() if base}


def element_of(op: Any) -> Any:
    """The op that a foreach op runs on each element: in place if it is, else functional."""
    if not base_name(op).startswith("_foreach_"):
        return None
    name, *types = (re.sub(r"^List\[(.*)\]$", r"\1", part) for part in signature(op))
    name = name.removeprefix("_foreach_")
    if name in IRREGULAR_ELEMENTS:
        name, types = IRREGULAR_ELEMENTS[name], []
    wanted = (RENAMED_ELEMENTS.get(name, name), *types)
    packet = getattr(torch.ops.aten, wanted[0] + "_" * is_inplace(op))
    overloads = (getattr(packet, overload) for overload in packet.overloads())
    matches = [o for o in overloads if not is_out(o) and signature(o)[: len(wanted)] == wanted]
    return min(matches, key=lambda match: len(match._schema.arguments))


def c_name(op: Any) -> str:
    return f'"{op}"' if op else "NULL"


@cache
def structured_names() -> set[str]:
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = path.read_text().split("\n- func: ")[1:]
    marked = re.compile(r"^  structured(: True|_delegate)", re.MULTILINE)
    return {"aten::" + entry.partition("(")[0] for entry in entries if marked.search(entry)}


def schema_flags(op: Any) -> dict[str, object]:
    propagator = DTensor._op_dispatcher.sharding_propagator
    strategy = propagator.op_single_dim_strategy_funcs.get(op)
    registered = strategy or op in propagator.op_strategy_funcs or op in propagator.op_to_rules
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return {
        "SCHEMA_INPLACE": is_inplace(op),
        "SCHEMA_OUT": is_out(op),
        "SCHEMA_LIST": LIST_OP.match(base_name(op)),
        "SCHEMA_GENERATED": torch.Tag.generated in op.tags,
        "SCHEMA_STRUCTURED": op.name() in structured_names(),
        "SCHEMA_SEES_CONJ": has_kernel(op.name(), "Conjugate") or op.is_view,
        "SCHEMA_SEES_NEG": has_kernel(op.name(), "Negative") or op.is_view,
        "SCHEMA_RETURNS_LIST": [str(r.type) for r in op._schema.returns] == ["List[Tensor]"],
        "SCHEMA_COMPOSITE": has_kernel(op.name(), "CompositeImplicitAutograd"),
        "SCHEMA_RANDOM": torch.Tag.nondeterministic_seeded in op.tags,
        "SCHEMA_VIEW": op.is_view,
        "DTENSOR_STRATEGY": registered,
        "DTENSOR_DECOMPOSES": not registered and DecompShardingStrategy.has_decomp(op),
        "DTENSOR_UNEVEN": strategy and strategy.allow_uneven_sharding,
        "DTENSOR_FILTERED": strategy and strategy.full_mesh_strategy_filter,
    }


def c_flags(flags: dict[str, object]) -> str:
    return "|".join(name for name, present in flags.items() if present) or "0"


def c_value(kind: str, value: Any) -> str:
    if value is None:
        return "VALUE_NIL, .integer = 0"
    if kind == "DTYPE" and value == INT64_SCALAR_TYPE:
        return "VALUE_DTYPE, .integer = DTYPE_INT64"
    if kind == "FORMAT":
        return f"VALUE_FORMAT, .integer = {value}"
    if kind == "INTS":
        items = f"(const int64_t[]){{{str(value)[1:-1]}}}" if value else "NULL"
        return f"VALUE_INTS, .ints = {{{len(value)}, {items}}}"
    if kind == "STRING":
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'VALUE_TEXT, .text = {{"{escaped}", {len(value)}}}'
    if kind == "FLOAT" or isinstance(value, float):
        return f"VALUE_FLOAT, .real = {float(value)!r}"
    if kind in ("BOOL", "INT", "SCALAR"):
        return f"VALUE_{'BOOL' if isinstance(value, bool) else 'INT'}, .integer = {int(value)}"
    raise ValueError(f"no C form for the {kind} default {value!r}")


def parameter_fields(op: Any, argument: Any) -> tuple[str, str | None]:
    """The fields of a `struct parameter` but for its default, and that."""
    optional = re.fullmatch(r"Optional\[(.*)\]", str(argument.real_type))
    kind = TYPES.get(optional[1] if optional else str(argument.real_type), "OBJECT")
    takes_number = torch._C._should_allow_numbers_as_tensors(base_name(op))
    flags = {
        "PARAMETER_OPTIONAL": optional,
        "PARAMETER_KEYWORD": argument.kwarg_only,
        "PARAMETER_WRITTEN": argument.is_write,
        "PARAMETER_OUT": argument.is_out,
        "PARAMETER_NUMBER": kind == "TENSOR" and takes_number and not argument.is_write,
    }
    default = c_value(kind, argument.default_value) if argument.has_default_value() else None
    return f'"{argument.name}", TYPE_{kind}, {c_flags(flags)}, {argument.N or 0}', default


def describe(op: Any) -> dict[str, Any]:
    return {
        "schema": str(op._schema),
        "links": f"{c_name(bases().get(op))}, {c_name(element_of(op))}",
        "flags": c_flags(schema_flags(op)),
        "returns": len(op._schema.returns),
        "parameters": [parameter_fields(op, argument) for argument in op._schema.arguments],
    }


if __name__ == "__main__":
    print(json.dumps({str(op): describe(op) for op in aten_ops()}))
