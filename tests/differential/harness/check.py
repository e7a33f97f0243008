"""Runs a family's calls both ways, and judges."""

import contextlib
import faulthandler
import json
import logging
import math
import multiprocessing
import os
import re
import signal
import subprocess
import warnings
from collections import Counter
from functools import cache

import pytest
import torch

from core.meta.describe_schemas import schema_flags
from tests.conftest import BUILD

from . import sharded
from .calls import call
from .compare import DEFAULTS, difference
from .draw import EDGES, Draw
from .metadata import ask_fake_cuda, ask_kernel
from .variants import as_variant, variants_by_base

SCALE = float(os.environ.get("DIFFERENTIAL_SCALE", "1"))
SEED = os.environ.get("DIFFERENTIAL_SEED", "0")
SHOWN = 6
MOST_DRAWS = 2000
ODD_OUTS = 0.65  # the share of out= arguments whose size, dtype or strides are not the result's
ALWAYS = 12  # an op that declines this many valid calls, and answers none, has no working rule
NEEDS_CUDA = re.compile(
    "not linked with support for cuda|not compiled with CUDA|ATen_cuda|no NVIDIA driver"
    "|re-initialize CUDA"
)

BAD_INDEX = re.compile(r"index [1-9]\d* is out of bounds for dimension \d+ with size [1-9]")


def ask_rules(requests, flags=("--embedded",)):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    command = [BUILD / "shardprop", "query", "--torch", torch.__version__, *flags]
    run = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=False)
    replies = [json.loads(line) for line in run.stdout.splitlines()]
    if len(replies) != len(requests):
        pytest.fail(f"exit status {run.returncode} at or after {brief(requests[len(replies)])}")
    return replies


@cache
def covered_ops(aspect):
    command = [BUILD / "shardprop", "ops", "--embedded", "--json"]
    listed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {entry["op"] for entry in listed if entry[aspect]}


def draw_call(generator, mode, number, variants=0.0):
    draw = Draw(f"{SEED} {generator.__name__} {mode} {number}", mode)
    torch.default_generator.manual_seed(number)
    for _ in range(MOST_DRAWS):
        call = generator(draw)
        if mode != "sharded" or (str(call.op) in covered_ops("sharding") and call.tensors()):
            break
    else:
        pytest.fail(f"{generator.__name__} draws no op that shards")
    if draw.chance(variants):
        call = as_variant(draw, call, covered_ops("sharding" if mode == "sharded" else "metadata"))
    return draw, call


def ask_pytorch(draw, call, mesh_device):
    if draw.mode == "cpu":
        return ask_kernel(call)
    if draw.mode == "cuda":
        request, expected = ask_fake_cuda(call)
        # With no tensor and no device it is a call on the CPU, where the kernel decides.
        return request, expected if '"cuda' in json.dumps(request) else None
    # DTensor takes seconds to trace a decomposition for a larger mesh.
    is_traced, tensors = schema_flags(call.op)["DTENSOR_DECOMPOSES"], call.tensors()
    if is_traced and (len(tensors) > 4 or not all(tensor.numel() for tensor in tensors)):
        return None, None  # It takes minutes, or never returns from a view.
    ndim = draw.choice((1, 1, 1, 2)) if is_traced else None
    meshes = [sharded.draw_mesh(draw, mesh_device or draw.choice(("cpu", "cpu", "cuda")), ndim)]
    call = sharded.draw_specs(draw, call, meshes[0])
    return sharded.ask_dtensor(sharded.settled(call, meshes) if draw.chance(0.2) else call, meshes)


def listed_in_child(make_case, count):
    """Some kernels corrupt memory on odd arguments, which must not reach other tests. A call that
    crashes its kernel has no answer to compare, and is passed over."""
    covered_ops("metadata"), variants_by_base()  # cached here, for every child
    context = multiprocessing.get_context("fork")

    def send_cases(writer, first):
        torch.set_num_threads(1)  # OpenMP forgets it on a fork
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for number in range(first, count):
            signal.alarm(120)  # a corrupt heap can also make free() wait for ever
            writer.send(make_case(number))

    cases, crashes = [], 0
    while len(cases) + crashes < count:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=send_cases, args=(writer, len(cases) + crashes))
        child.start()
        writer.close()
        with contextlib.suppress(EOFError):
            while True:
                cases.append(reader.recv())
        child.join()
        crashes += child.exitcode < 0
        if child.exitcode > 0 or crashes > 1 + count // 50:
            pytest.fail("the generator failed, or kernels keep crashing", pytrace=False)
    return cases


def brief(request):
    def trim(value):
        if isinstance(value, dict):
            plain = DEFAULTS.items()
            return {k: trim(v) for k, v in value.items() if (k, v) not in plain and v is not None}
        return [trim(v) for v in value] if isinstance(value, list) else value

    return json.dumps(trim(request), separators=(",", ":"))


def is_verdict(expected):
    """Without a GPU, PyTorch cannot run every FakeTensor path for CUDA; that is no refusal. Nor is
    an error that the values of indices cause."""
    error = expected and expected.get("error", "")
    return expected and not NEEDS_CUDA.search(error) and not BAD_INDEX.search(error)


def on_cpu(value):
    """The same call, unsharded."""
    if isinstance(value, dict):
        sharding = ("meshes", "placements", "mesh", "strided_as_order")
        return {key: on_cpu(item) for key, item in value.items() if key not in sharding}
    if isinstance(value, str) and value.startswith("cuda"):
        return "cpu"
    return list(map(on_cpu, value)) if isinstance(value, list) else value


def declining_too_many(valid, declined, max_declined, declining):
    """The ops that are over their share by more than chance explains."""
    for op, count in declined.items():
        shares = (share for pattern, share in declining.items() if re.search(pattern, op))
        is_out = schema_flags(call(op.removeprefix("aten.")).op)["SCHEMA_OUT"]
        share = next(shares, max(max_declined, ODD_OUTS * is_out))
        expected, never_answers = share * valid[op], count == valid[op] >= ALWAYS and share < 1
        if count > expected + 3 * math.sqrt(expected) + 1 or never_answers:
            yield f"{op} {count} of {valid[op]}"


def judge(cases, max_declined, flags=("--embedded",), declining=None):
    """Takes (request, expected reply) pairs."""
    cases = [(request, expected) for request, expected in cases if is_verdict(expected)]
    requests = [request for request, _ in cases]
    replies, cpu_replies = ask_rules(requests, flags), ask_rules(on_cpu(requests))
    wrong, reasons, valid, declined, answered = {}, Counter(), Counter(), Counter(), Counter()
    for (request, expected), reply, cpu_reply in zip(cases, replies, cpu_replies, strict=True):
        error = reply.get("error", {})
        # Leaving an invalid call to PyTorch costs little, so it does not count.
        is_valid = "error" not in expected and cpu_reply.get("error", {}).get("code") != "op_error"
        valid[request["op"]] += is_valid
        if error.get("code") == "unsupported":
            declined[request["op"]] += is_valid
            reasons[re.sub(r"\d+", "N", error["message"])] += is_valid
        elif found := difference(request, expected, reply, cpu_reply):
            kind = (request["op"], re.sub(r"\[.*?\]|\d+", "", found)[:60])
            wrong.setdefault(kind, []).append(f"{found}\n    {brief(request)}")
        else:
            answered[reply.get("correction", "as PyTorch")] += not error or "corrected" in reply

    shown = "".join(f"\n  {n} {reason}" for reason, n in (+reasons).most_common(SHOWN))
    print(f"\n{len(cases)} calls, answered {dict(answered)}, {declined.total()} declined{shown}")
    if wrong:
        ops = Counter(op for (op, _), found in wrong.items() for _ in found)
        kinds = sorted(wrong.values(), key=len, reverse=True)[: 2 * SHOWN]
        shown = "\n".join(f"{len(found)}x {min(found, key=len)}" for found in kinds)
        pytest.fail(f"wrong of {len(cases)}: {dict(ops)}\n{shown}", pytrace=False)
    if EDGES:
        return  # the bounds are for the usual draws
    if over := list(declining_too_many(valid, declined, max_declined, declining or {})):
        pytest.fail(f"too many are declined: {', '.join(over)}", pytrace=False)
    if answered.total() <= len(cases) / 5 * min(SCALE, 1):  # a small sample varies more
        pytest.fail(f"only {answered.total()} of {len(cases)} calls are valid", pytrace=False)


def differential(
    cpu=300, cuda=40, sharded=0, variants=0.3, max_declined=0.1, declining=None, mesh_device=None
):
    """`variants` is the share of calls tried in place or with out=. Each op may decline the share
    `max_declined` of its valid calls, or that of the first pattern in `declining` that it matches.
    A pattern that starts with "cuda:" holds for that mode alone."""
    counts = {"cpu": cpu, "cuda": cuda, "sharded": sharded}

    def make_test(generator):
        @pytest.mark.parametrize("mode", [mode for mode, count in counts.items() if count])
        def test(mode):
            torch.set_num_threads(1)
            logging.getLogger("torch._subclasses.fake_tensor").setLevel(logging.CRITICAL)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                count = int(counts[mode] * SCALE)

                def make_case(number):
                    return ask_pytorch(*draw_call(generator, mode, number, variants), mesh_device)

                # Other modes run kernels only to size out=, and seldom enough for a short run.
                in_child = mode == "cpu" or SCALE > 1
                cases = (
                    listed_in_child(make_case, count)
                    if in_child
                    else [*map(make_case, range(count))]
                )
            shares = {k.removeprefix(f"{mode}:"): share for k, share in (declining or {}).items()}
            judge(cases, max_declined, declining=shares)

        test.generator, test.counts = generator, counts
        return pytest.mark.each_release(test)

    return make_test
