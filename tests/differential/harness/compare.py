"""What is wrong with a reply, by the protocol's terms."""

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


def first_difference(request, expected, reply):
    """None if the reply is right."""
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
