"""Tries a request's tiers in turn."""

import gc
import logging
import warnings
from typing import Any

import shardprop
import torch

from . import allowlist, eager, fake
from .call import Call
from .failure import Failure, failure_of
from .options import Options

# Up to this size the real kernel is as cheap as FakeTensor, and settles what that is unsure of.
SMALL_BYTES = 16 << 20

with shardprop.Client(embedded=True) as _rules:
    HAS_RULE = {entry["op"] for entry in _rules.call("ops") if entry["metadata"]}
    RULES_RELEASE = _rules.call("hello")["torch"]

# Another release's DTensor may choose differently from the C rules, and ranks that differ hang.
SHARDS = torch.__version__.partition("+")[0] == RULES_RELEASE
if SHARDS:
    from . import sharded


def _kernel_has_last_word(call: Call, options: Options) -> bool:
    """The protocol promises the CPU kernel's answer, and FakeTensor's for all else."""
    on_cpu = not call.meshes and call.device().type == "cpu"
    return on_cpu and allowlist.is_runnable(call.op, options) and not call.has_mask_index()


def _ordered(call: Call, permitted: list[str], options: Options) -> list[str]:
    # A C rule declines just the corners in which kernels and FakeTensor tend to part.
    unsure = str(call.op) in HAS_RULE and call.input_bytes() <= SMALL_BYTES
    if _kernel_has_last_word(call, options) and (unsure or allowlist.fake_differs(call.op)):
        return sorted(permitted, key=lambda tier: tier != "eager")
    return permitted


def _run(call: Call, tier: str, options: Options) -> dict[str, Any]:
    allowlist.refuse_side_effects(call.op)
    torch.set_default_dtype(call.default_dtype)
    if call.meshes and not SHARDS:
        raise Failure(
            "unsupported",
            f"sharding needs PyTorch {RULES_RELEASE} in the workers, not {torch.__version__}",
        )
    if call.meshes:
        return sharded.answer(call, options, run_kernels=tier == "eager")
    return fake.answer(call) if tier == "fake" else eager.answer(call, options)


def _is_final(call: Call, tier: str, failure: Failure, options: Options) -> bool:
    if failure.code == "memory_cap":
        return allowlist.fake_differs(call.op)
    if failure.code == "op_error" and tier == "fake":
        return not _kernel_has_last_word(call, options) or call.input_bytes() > SMALL_BYTES
    return failure.code not in ("unsupported", "data_dependent")


def _error(name: str, failures: list[tuple[str, Failure]], options: Options) -> dict[str, Any]:
    """Reports the last failure that says more than that a tier cannot answer."""
    telling = [found for found in failures if found[1].code != "unsupported"]
    _, failure = (telling or failures)[-1]
    message = f"{name}: {failure}"
    if failure.code == "memory_cap":
        message += f"; the cap is {options.memory_cap} bytes: raise --worker-memory"
    error: dict[str, Any] = {"code": failure.code, "message": message}
    for tier, other in failures:
        if other is not failure:
            error["cause"] = {"code": other.code, "message": f"{name}: the {tier} tier: {other}"}
    return error


def answer(
    request: dict[str, Any], permitted: list[str], options: Options
) -> tuple[dict[str, Any] | None, dict[str, Any] | None, int]:
    name, failures = str(request.get("op"))[:200], []
    try:
        call = Call(request)
        input_bytes, tiers = call.input_bytes(), _ordered(call, permitted, options)
    except Exception as error:
        return _error(name, [("", failure_of(error, "bad_request"))], options), None, 0

    for tier in tiers:
        try:
            return None, _run(call, tier, options) | {"tier": tier}, input_bytes
        except Exception as error:
            # A copy without the traceback, whose frames hold the tensors.
            failure = failure_of(error)
            failure = Failure(failure.code, str(failure))
        gc.collect()
        failures.append((tier, failure))
        if _is_final(call, tier, failure, options):
            break
    return _error(name, failures, options), None, input_bytes


def warm_up(options: Options) -> None:
    """PyTorch imports much on first use, which is slow, and which the sandbox may not allow."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.getLogger("torch").setLevel(logging.CRITICAL)
    logging.getLogger("torch._subclasses.fake_tensor").setLevel(logging.CRITICAL)

    plain = {"size": [4, 4], "dtype": "float32"}
    symbolic = plain | {"size": [{"symbol": "n", "hint": 4}, {"symbol": "u"}]}
    placed = plain | {"placements": ["S(0)"]}
    for tier, request in [
        ("eager", {"op": "aten.mm.default", "args": [plain, plain]}),
        ("fake", {"op": "aten.add.Tensor", "args": [symbolic, symbolic]}),
        ("fake", {"op": "aten.mm.default", "args": [placed, placed], "meshes": [{"shape": [2]}]}),
    ]:
        error, _, _ = answer(request, [tier], options)
        if error and error["code"] not in ("memory_cap", "unsupported"):
            raise RuntimeError(f"this PyTorch does not fit the worker: {error['message']}")
