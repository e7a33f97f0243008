"""A worker's life: enter the sandbox, then answer daemon/pool/worker.c one request at a time."""

import struct
from typing import Any

from shardprop import _native

from shardprop_worker import tiers
from shardprop_worker.sandbox import Sandbox

HEADER = struct.Struct("=II16s")  # serial, length, the permitted tiers' names
ANSWER = 1
MAX_COUNT = 2**63 - 1

Packed = tuple[bytes, bytes, int]  # the error, the reply, and the bytes of the inputs


def failure(code: str, message: str) -> Packed:
    return _native.pack({"code": code, "message": message}), _native.pack(None), 0


def answer(packed: bytes, permitted: list[str], options: tiers.Options) -> Packed:
    try:
        request: dict[str, Any] = _native.unpack(packed)
    except (ValueError, TypeError) as unreadable:
        return failure("bad_request", f"a worker cannot read the request: {unreadable}")
    error, reply, input_bytes = tiers.answer(request, permitted, options)
    try:
        return _native.pack(error), _native.pack(reply), min(input_bytes, MAX_COUNT)
    except (ValueError, TypeError, OverflowError) as unwritable:
        return failure("unsupported", f"{request['op']}: the reply cannot be sent: {unwritable}")


def answer_within_cap(packed: bytes, permitted: list[str], options: tiers.Options) -> Packed:
    try:
        return answer(packed, permitted, options)
    except MemoryError:
        pass  # leaving the handler frees what the failed call held
    return failure(
        "memory_cap",
        f"the request or its reply does not fit in a worker's {options.memory_cap} bytes; "
        "raise --worker-memory",
    )


def serve(sandbox: Sandbox, options: tiers.Options, channel: int) -> None:
    with open(channel, "rb") as requests, open(channel, "wb", closefd=False) as answers:
        layers = sandbox.enter()
        while header := requests.read(HEADER.size):
            serial, length, permitted = HEADER.unpack(header)
            error, reply, input_bytes = answer_within_cap(
                requests.read(length), permitted.rstrip(b"\0").decode().split(), options
            )
            result = [reply, input_bytes, layers, sandbox.is_worn_out()]
            answers.write(_native.pack([ANSWER, serial, error, result]))
            answers.flush()
