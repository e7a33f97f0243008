"""Tries a request's tiers in turn."""

import gc
import logging
import re
import warnings
from typing import Any

import shardprop
import torch
from shardprop.torch._build import recognised_release

from . import allowlist, eager, fake
from .call import Call
from .failure import Failure, failure_of
from .options import Options

# Up to this size the real kernel is as cheap as FakeTensor, and settles what that is unsure of.
SMALL_BYTES = 16 << 20

with shardprop.Client(embedded=True) as _rules:
    HAS_RULE = {entry["op"] for entry in _rules.call("ops") if entry["metadata"]}
    RELEASES = _rules.call("hello")["releases"]

try:
    from . import sharded
except (ImportError, AttributeError):
    SHARDS = False  # This PyTorch's DTensor is too unlike those that have rules.
else:
    SHARDS = True


def _release_of(version: str) -> str:
    """As core/meta/release.c reads it: a pre-release is only itself."""
    public = version.partition("+")[0]
    final = re.fullmatch(r"(\d+\.\d+)(\.\d+)?(\.post\d*)?", public)
    return final[1] if final else public


def _own_release() -> str | None:
    if recognised := recognised_release():
        return _release_of(recognised)
    claimed = _release_of(torch.__version__)
    return None if claimed in map(_release_of, RELEASES) else claimed


OWN_RELEASE = _own_release()


def _require_release(call: Call) -> None:
    """Another release's DTensor may choose differently, and ranks that differ hang."""
    if not SHARDS:
        raise Failure("unsupported", f"the workers cannot shard with PyTorch {torch.__version__}")
    if call.torch and _release_of(call.torch) != OWN_RELEASE:
        own = torch.__version__ if OWN_RELEASE else f"a changed {torch.__version__}"
        raise Failure(
            "unsupported", f"sharding needs PyTorch {call.torch[:40]} in the workers, not {own}"
        )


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
    if call.meshes:
        _require_release(call)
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
        is_optional = "meshes" in request and not recognised_release()
        if error and error["code"] not in ("memory_cap", "unsupported") and not is_optional:
            raise RuntimeError(f"this PyTorch does not fit the worker: {error['message']}")
