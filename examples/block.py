"""Walks a tensor-parallel transformer block through a daemon, op by op. Needs no PyTorch.

usage: block.py SOCKET
"""

import sys
import time
from typing import Any

import shardprop

Tensor = dict[str, Any]

MESH = {"dp": 4, "tp": 8}
BATCH, LENGTH, WIDTH, HEADS, HIDDEN = 16, 4096, 8192, 64, 28672
TOKENS = BATCH * LENGTH
ROW = "{:<14}{:<18}{:<22}{:<14}{:<21}{:>5}"


def tensor(size: list[int], dp: str, tp: str) -> Tensor:
    return {"size": size, "dtype": "bfloat16", "placements": [dp, tp]}


def collective(source: str, target: str) -> str:
    if source.startswith("P"):
        return "all-reduce" if target == "R" else "reduce-scatter"
    if source == "R":
        return "local split"
    return "all-gather" if target == "R" else "all-to-all"


def sizes(size: list[int]) -> str:
    return "x".join(map(str, size))


class Tracer:
    """Asks about each op, and prints the answer."""

    def __init__(self, client: shardprop.Client) -> None:
        self.client = client
        self.microseconds: list[float] = []

    def __call__(self, name: str, op: str, *args: Any) -> Tensor:
        meshes = [{"shape": list(MESH.values()), "device": "cuda"}]
        request = {"op": f"aten.{op}", "args": args, "meshes": meshes}
        start = time.perf_counter()
        reply = self.client.propagate(request)
        self.microseconds.append((time.perf_counter() - start) * 1e6)

        given = [arg for arg in args if isinstance(arg, dict)]
        for number, (had, needs) in enumerate(zip(given, reply["inputs"], strict=True), 1):
            for axis, old, new in zip(MESH, had["placements"], needs["placements"], strict=True):
                if old != new:
                    print(f"  * {collective(old, new)} over {axis}: input {number}, {old} to {new}")

        output: Tensor = reply["outputs"][0]
        short_op = "attention" if "attention" in op else op.split(".")[0]
        placements = ", ".join(output["placements"])
        size, local_size = sizes(output["size"]), sizes(output["local_size"])
        took = round(self.microseconds[-1])
        print(ROW.format(name, short_op, size, placements, local_size, took))
        return output


def norm(ask: Tracer, x: Tensor) -> Tensor:
    scale = tensor([WIDTH], "R", "R")
    return ask("norm", "native_layer_norm.default", x, [WIDTH], scale, scale, 1e-5)


def summed(x: Tensor) -> Tensor:
    """A tensor-parallel plan ends each row-wise layer with this redistribution."""
    print("  * all-reduce over tp, which the plan asks for: P(sum) to R")
    return x | {"placements": [x["placements"][0], "R"]}


def attention(ask: Tracer, x: Tensor) -> Tensor:
    def project(name: str) -> Tensor:
        flat = ask(name, "mm.default", x, tensor([WIDTH, WIDTH], "R", "S(1)"))
        heads = ask("", "view.default", flat, [BATCH, LENGTH, HEADS, WIDTH // HEADS])
        return ask("", "transpose.int", heads, 1, 2)

    op = "_scaled_dot_product_flash_attention.default"
    y = ask("mix", op, project("query"), project("key"), project("value"), 0.0, True)
    y = ask("", "transpose.int", y, 1, 2)
    y = ask("", "view.default", y, [TOKENS, WIDTH])
    return ask("output", "mm.default", y, tensor([WIDTH, WIDTH], "R", "S(0)"))


def feed_forward(ask: Tracer, x: Tensor) -> Tensor:
    by_columns = tensor([WIDTH, HIDDEN], "R", "S(1)")
    gate = ask("", "silu.default", ask("gate", "mm.default", x, by_columns))
    y = ask("", "mul.Tensor", gate, ask("up", "mm.default", x, by_columns))
    return ask("down", "mm.default", y, tensor([HIDDEN, WIDTH], "R", "S(0)"))


def main(socket: str) -> None:
    mesh = ", ".join(f"{axis}={ranks}" for axis, ranks in MESH.items())
    print(f"\nOne transformer block, {WIDTH} wide, in bfloat16, on a GPU mesh of {mesh}.")
    print("A placement for each mesh dimension: R is replicated, S(d) is sharded along dimension")
    print("d, and P(sum) awaits a sum. A * is data that moves before the next op.\n")
    print(ROW.format("", "op", "output", "placements", "on rank 0", "us"))
    with shardprop.Client(socket) as client:
        ask = Tracer(client)
        x = tensor([TOKENS, WIDTH], "S(0)", "R")
        for layer in attention, feed_forward:
            x = ask("residual", "add.Tensor", x, summed(layer(ask, norm(ask, x))))
    times = sorted(ask.microseconds)
    print(f"\n{len(times)} ops answered; the median took {times[len(times) // 2]:.0f} microseconds")
    print("from Python, socket included. No tensor was allocated.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (shardprop.Error, OSError) as error:
        sys.exit(f"block.py: {error}")
