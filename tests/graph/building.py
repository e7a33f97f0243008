"""Graphs and requests in few words."""

import collections


def tensor(*size, on=None, dtype="float32", **fields):
    placed = {"placements": on.split()} if on else {}
    return {"size": list(size), "dtype": dtype, **placed, **fields}


def ref(name, output=0, on=None):
    return {"ref": name, "output": output} | ({"placements": on.split()} if on else {})


def full_name(op):
    return op if op.count(".") == 2 else f"aten.{op}" if "." in op else f"aten.{op}.default"


def node(name, op, *args, **kwargs):
    return {"name": name, "op": full_name(op), "args": list(args), "kwargs": kwargs}


def meshes(shape, device="cuda"):
    return {"meshes": [{"shape": shape, "device": device}]} if shape else {}


def graph(inputs, *nodes, outputs=(), mesh=None, device="cuda", **fields):
    parts = {"inputs": inputs, "nodes": list(nodes), "outputs": list(outputs)}
    return parts | meshes(mesh, device) | fields


def chain(length, **fields):
    """Each node gathers its input, and makes a tensor that the next one ends."""
    inputs = {"0": tensor(64, 64, on="S(0) R"), "w": tensor(64, 64, on="S(0) S(1)")}
    nodes = [node(f"{i + 1}", "mm", ref(f"{i}"), ref("w")) for i in range(length)]
    return graph(inputs, *nodes, mesh=[2, 4], **fields)


def kinds(reply):
    return collections.Counter(step["kind"] for step in reply.get("collectives", ()))


def live(plan):
    return [stage["live_bytes"] for stage in plan["nodes"] + plan["outputs"]]


def gpu(*size, **fields):
    return tensor(*size, **{"device": "cuda:0"} | fields)


def ask(client, op, *args, mesh=None, kwargs=None, **fields):
    request = {"op": full_name(op), "args": list(args), "kwargs": kwargs, "explain": True}
    return client.propagate(request | meshes(mesh) | fields)
