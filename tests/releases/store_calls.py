"""Rewrites the calls that `shardprop check` compares, from the differential tests' generators."""

import gzip
import importlib
import json
import logging
import warnings
from collections import defaultdict
from functools import partial

import pytest
import torch
from torch._prims_common import make_contiguous_strides_for

from core.meta.describe_schemas import bases, element_of
from tests.conftest import ROOT
from tests.differential.harness.calls import torch_name
from tests.differential.harness.check import ask_rules, covered_ops, draw_call, listed_in_child

CALLS = ROOT / "client/python/shardprop/_check/calls.txt.gz"
# A derived op is served only if its base agrees too, so it needs fewer.
WANTED, WANTED_IF_DERIVED = 48, 8
DRAWS_AT_ONCE, MOST_DRAWS = 1000, 40000


def differential_tests():
    for path in sorted((ROOT / "tests/differential").glob("test_*.py")):
        for test in vars(importlib.import_module(f"tests.differential.{path.stem}")).values():
            if hasattr(test, "generator") and test.counts["sharded"]:
                yield test


def stored(value):
    """As _check/draw.py reads it."""
    match value:
        case torch.Tensor():
            plain = value.stride() == make_contiguous_strides_for(value.shape)
            return {
                "tensor": [torch_name(value.dtype), value.shape] + [value.stride()] * (not plain)
            }
        case torch.device():
            return {"on_device": str(value)}
        case complex():
            return {"complex": [value.real, value.imag]}
    return {"constant": torch_name(value)}


def replicated(tensor):
    layout = {"size": tensor.shape, "stride": tensor.stride(), "dtype": torch_name(tensor.dtype)}
    return layout | {"placements": ["R"]}


def base_of(op):
    element = element_of(op)
    base = bases().get(op) or bases().get(element) or element
    return str(base) if str(base) in covered_ops("sharding") else None


def drawn(generator, first, number):
    _, call = draw_call(generator, "sharded", first + number, variants=0.4)
    text = json.dumps([call.args, call.kwargs], default=stored, separators=(",", ":"))
    request = call.request(replicated) | {"meshes": [{"shape": [2], "device": "cuda"}]}
    return str(call.op), base_of(call.op), text, json.dumps(request)


def claims_dtensors_answer(reply):
    return "error" not in reply and reply.get("correction") in (None, "layout", "fault")


def add_calls(generator, calls):
    """Draws until a round adds no call that the rules answer to an op that lacks some."""
    for start in range(0, MOST_DRAWS, DRAWS_AT_ONCE):
        try:
            cases = listed_in_child(partial(drawn, generator, start), DRAWS_AT_ONCE)
        except pytest.fail.Exception:
            continue  # A kernel crashed while an out= argument was sized.
        requests = [json.loads(case[-1]) for case in cases]
        on_cpu = [request | {"meshes": [{"shape": [2]}]} for request in requests]
        added = False
        for (op, base, text, _), *replies in zip(
            cases, ask_rules(requests), ask_rules(on_cpu), strict=True
        ):
            kept = calls[op, base]
            is_answered = any(map(claims_dtensors_answer, replies))
            if (
                is_answered
                and text not in kept
                and len(kept) < (WANTED_IF_DERIVED if base else WANTED)
            ):
                kept.append(text)
                added = True
        if not added:
            return


def main():
    warnings.simplefilter("ignore")
    logging.disable()
    calls = defaultdict(list)
    for test in differential_tests():
        add_calls(test.generator, calls)
    lines = [f"{op} {base} [{','.join(kept)}]\n" for (op, base), kept in calls.items() if kept]
    CALLS.write_bytes(gzip.compress("".join(sorted(lines)).encode(), mtime=0))


if __name__ == "__main__":
    main()
