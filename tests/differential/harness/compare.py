"""What is wrong with a reply, by the protocol's terms."""

import json
import math

DEFAULTS = {
    "storage_offset": 0,
    "device": "cpu",
    "is_conj": False,
    "is_neg": False,
    "mesh": 0,
    "strided_as_order": True,
}


def sizes_agree(want, got):
    def agree(size, given):
        if isinstance(given, dict):
            return given["min"] <= size <= (size if given.get("max") is None else given["max"])
        return size == given

    return len(want) == len(got) and all(map(agree, want, got))


def strides_agree(size, want, got):
    """Those of size-1 dimensions count only where they tell channels-last from contiguous."""
    exact = len(size) in (4, 5) and 1 in (want[1], got[1])
    dims = zip(size, want, got, strict=True)
    return all(w == g or isinstance(g, dict) or (n == 1 and not exact) for n, w, g in dims)


def tensor_differences(want, got):
    empty = 0 in want.get("size", ())
    for key, value in want.items():
        given = got.get(key, DEFAULTS.get(key))
        if key == "size":
            agree = sizes_agree(value, given)
        elif key == "stride":
            agree = empty or strides_agree(want["size"], value, given)
        else:
            agree = value == given or (key == "storage_offset" and empty)
        if not agree:
            yield f"{key}: want {value}, got {given}"


def differences(want, got):
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        for index, pair in enumerate(zip(want, got, strict=True)):
            yield from (f"[{index}] {found}" for found in differences(*pair))
    elif isinstance(want, dict) and isinstance(got, dict):
        yield from tensor_differences(want, got)
    elif want is not None or isinstance(got, dict | list):
        yield f" want {want}, got {got}"


def without(tensors, *keys):
    return [t and {k: v for k, v in t.items() if k not in keys} for t in tensors]


def is_settled(request, expected):
    """Whether DTensor's answer is to leave even, plain shards where they are."""
    given = list(tensors_in(request["args"]))
    shape = request["meshes"][0]["shape"]
    return (
        "kwargs" not in request
        and [t["placements"] for t in given]
        == [t["placements"] for t in expected.get("inputs", [])]
        and all(
            text == "R"
            or (text[0] == "S" and t["size"][int(text[2:-1])] % (2 * math.prod(shape)) == 0)
            for t in given
            for text in t["placements"]
        )
    )


def tensors_in(value):
    if isinstance(value, list):
        for item in value:
            yield from tensors_in(item)
    elif isinstance(value, dict) and "size" in value:
        yield value


def correction_difference(request, expected, reply, unsharded):
    """tests/truth checks the placements of a corrected reply. `unsharded` is the rules' own reply
    for the CPU, which the mode "cpu" holds against the kernel."""
    kind = reply.get("correction", "fault")
    if kind in ("refusal", "replicated") and "error" not in expected:
        return "it is said that DTensor refuses, but it answers"
    if kind == "layout" or (kind == "choice" and is_settled(request, expected)):
        if "error" not in expected:
            expected = expected | {"outputs": without(expected["outputs"], "stride", "dtype")}
        if kind == "choice":
            expected = expected | {"local_call": reply.get("local_call")}
        if found := first_difference(request, expected, reply):
            return found
    if "error" in reply or request["meshes"][0]["device"] != "cpu":
        return None
    if "error" in expected and unsharded.get("error", {}).get("code") == "op_error":
        return f"got an answer, but the kernel refuses: {unsharded['error']['message']}"
    for want, got in zip(unsharded.get("outputs", []), reply["outputs"], strict=False):
        if isinstance(want, dict) and got and all(type(n) is int for n in want["size"]):
            layout = {key: want[key] for key in ("size", "stride", "dtype")}
            for found in tensor_differences(layout, got):
                return f"not the kernel's {found}"
    return None


def device_difference(request, expected, reply, on_cpu):
    """FakeTensor's strides are not always the kernel's, so the CPU's pass too."""
    found = first_difference(request, expected, reply)
    if not found or " stride: " not in found or "outputs" not in on_cpu:
        return found

    def restrided(fake, real):
        if isinstance(fake, list):
            return list(map(restrided, fake, real))
        return fake | {"stride": real["stride"]} if fake and real else fake

    outputs = restrided(expected["outputs"], on_cpu["outputs"])
    return first_difference(request, expected | {"outputs": outputs}, reply) and found


def difference(request, expected, reply, on_cpu):
    """None if the reply is right."""
    if "corrected" in reply:
        return correction_difference(request, expected, reply, on_cpu)
    if "meshes" not in request and '"cuda' in json.dumps(request):
        return device_difference(request, expected, reply, on_cpu)
    return first_difference(request, expected, reply)


def first_difference(request, expected, reply):
    """None if the reply is PyTorch's."""
    refusals = ("op_error", "no_sharding") if "meshes" in request else ("op_error",)
    if "error" in expected:
        code = reply.get("error", {}).get("code")
        if code in refusals or (code == "bad_request" and "Declaration:" in expected["error"]):
            return None
        return f"got {code or 'an answer'}, but PyTorch raises {expected['error'][:300]}"
    if "error" in reply:
        return f"PyTorch answers, but got {reply['error']}"
    for part in ("outputs", "inputs", "changed"):
        for found in differences(expected.get(part, []), reply.get(part, [])):
            return part + found
    for part, got in (
        ("mutated", sorted(reply.get("mutated", [])) or None),
        ("local_call", reply.get("local_call")),
    ):
        if (expected.get(part) or None) != got:
            return f"{part}: want {expected.get(part)}, got {got}"
    return None
