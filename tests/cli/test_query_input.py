"""`shardprop query` on input as people write it."""

import json
import random
import re

import pytest


def tensor(*size, **fields):
    return {"size": list(size), "dtype": "float32", **fields}


def mm(rows=8):
    return {"op": "aten.mm.default", "args": [tensor(rows, 16), tensor(16, 4)]}


def rows_of(replies):
    return [reply["outputs"][0]["size"][0] if "outputs" in reply else "error" for reply in replies]


THREE = [mm(1), mm(2), mm(3)]
LINES = [json.dumps(request) for request in THREE]
LAYOUTS = {
    "lines": "\n".join(LINES) + "\n",
    "no last newline": "\n".join(LINES),
    "blank lines": "\n \n" + "\n\n\t\n".join(LINES) + "\n\n",
    "comments": "# shapes\n" + " // next\n".join(LINES),
    "code fence": "```json\n" + "\n".join(LINES) + "\n```\n",
    "trailing commas": json.dumps(THREE).replace("]", ",]").replace("}", ", }"),
    "floats and strings": "\n".join(LINES).replace("16", "16.0").replace("4]", '"4"]'),
    "one line": " ".join(LINES),
    "commas": ",\n".join(LINES) + ",\n",
    "indented": "\n".join(json.dumps(request, indent=2) for request in THREE),
    "no indent": "\n".join(json.dumps(request, indent=0) for request in THREE),
    "array": json.dumps(THREE),
    "indented array": json.dumps(THREE, indent="\t"),
    "array of lines": "[\n" + ",\n".join(LINES) + "\n]\n",
    "array with hanging lines": "[" + ",\n ".join(LINES) + "]\n",
    "arrays": json.dumps(THREE[:2]) + "\n[]\n" + json.dumps(THREE[2:]),
    "joined files": "\n\ufeff".join(LINES),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_answers(query, layout):
    text = LAYOUTS[layout]
    assert rows_of(query(text)) == [1, 2, 3]
    assert rows_of(query("\ufeff" + text.replace("\n", "\r\n"))) == [1, 2, 3]


def test_a_line_cut_anywhere_costs_only_itself(query):
    cuts = range(1, len(LINES[0]))
    replies = query("".join(f"{LINES[0][:cut]}\n{LINES[1]}\n" for cut in cuts))
    assert rows_of(replies) == ["error", 2] * len(cuts)
    assert [reply["error"]["line"] for reply in replies[::2]] == [2 * cut - 1 for cut in cuts]


@pytest.mark.parametrize(
    "broken",
    [
        b"hello",
        b"42",
        b"[1, 2, 3]",
        b"}",
        b"{'op': 'aten.mm'}",
        b'{"op": "aten.mm", "args": [True]}',
        b'{"op": "a", "op": "b"}',
        b'{"op": "caf\xe9"}',
        b'{"op": "a"]]] junk',
        b"\x00\xff",
        b'{"op": "a", "args": [1e999, 99999999999999999999999]}',
        b'{"op": "a", "args": ' + b"[" * 5000 + b"]" * 5000 + b"}",
    ],
    ids=lambda text: repr(text[:30]),
)
def test_a_broken_line_is_reported_in_its_place(query, broken):
    replies = query(b"\n".join([LINES[0].encode(), broken, LINES[2].encode()]))
    assert rows_of(replies) == [1, "error", 3]
    error = replies[1]["error"]
    assert (error["code"], error["line"]) == ("bad_request", 2)
    assert error["message"].startswith("line 2: ")


@pytest.mark.parametrize("layout", ["lines", "indented", "indented array", "array of lines"])
@pytest.mark.parametrize("typo", ["2 2,", "2}],", "2x,"])
def test_a_typo_costs_only_its_request(query, layout, typo):
    text = LAYOUTS[layout].replace("2,", typo, 1)
    assert rows_of(query(text)) == [1, "error", 3]


@pytest.mark.parametrize("layout", ["indented", "indented array", "array of lines"])
@pytest.mark.parametrize("unclosed", ['"2,', "[2,", "{2,"])
def test_an_unclosed_quote_or_bracket_ends_at_the_next_request(query, layout, unclosed):
    assert rows_of(query(LAYOUTS[layout].replace("2,", unclosed, 1))) == [1, "error", 3]


@pytest.mark.parametrize("layout", ["array", "one line"])
def test_a_typo_costs_the_rest_of_its_line(query, layout):
    text = LAYOUTS[layout].replace("2,", "2 2,", 1)
    assert rows_of(query(f"{text}\n{json.dumps(mm(4))}")) == [1, "error", 4]


def test_an_error_gives_the_line_of_the_typo(query):
    [reply] = query('\n{\n  "op": "aten.mm",\n  "args": [1 2]\n}')
    assert reply["error"]["line"] == 4


def test_an_array_that_was_cut_is_reported(query):
    assert rows_of(query(f"[\n{LINES[0]},\n")) == [1, "error"]


def test_random_damage_never_stops_the_reader(query):
    rng = random.Random(0)
    text = bytearray("\n".join(LAYOUTS.values()).encode() * 20)
    for _ in range(600):
        text[rng.randrange(len(text))] = rng.choice(b'{}[]",:\\\n #\xff')
    replies = query(bytes(text) + f"\n{json.dumps(mm(77))}\n".encode())
    assert 77 in rows_of(replies[-2:])


def test_utf16_is_named(shardprop):
    done = shardprop("query", "--embedded", input=LINES[0].encode("utf-16"))
    assert done.returncode == 1 and "UTF-16" in done.stderr


def assert_alike(sent, clean, *written):
    assert sent(clean, *written) == [clean] * (1 + len(written))


def test_op_spellings(sent):
    names = [
        "aten::mm",
        "aten.mm",
        "torch.ops.aten.mm.default",
        "aten::mm.default",
        "mm",
        "torch.mm",
    ]
    assert_alike(sent, mm(), *({**mm(), "op": name} for name in names))


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("aten.add.Tensor", [tensor(2), tensor(2)]),
        ("aten.mul.Tensor", [tensor(2), 2.5]),
        ("aten.sum.dim_IntList", [tensor(2, 3), [1]]),
        ("aten.sum.default", [tensor(2, 3)]),
    ],
)
def test_the_arguments_choose_the_overload(sent, op, args):
    assert_alike(sent, {"op": op, "args": args}, {"op": op.rpartition(".")[0], "args": args})


def test_dtype_spellings(sent):
    def cast(name, prefix="torch."):
        kwargs = {"dtype": name, "memory_format": prefix + "contiguous_format"}
        args = [tensor(2, dtype=name, layout=prefix + "strided")]
        return {"op": "aten._to_copy.default", "args": args, "kwargs": kwargs}

    assert_alike(sent, cast("bfloat16", ""), *map(cast, ["torch.bfloat16", "bf16", "BF16"]))


@pytest.mark.parametrize(
    "names",
    [
        ["S(0)", "Shard(dim=0)", "Shard(0)", "S( 0 )"],
        ["R", "Replicate()", "Replicate"],
        ["P(sum)", "Partial(sum)", "Partial()", "Partial('sum')", "Partial(reduce_op='sum')"],
        ["P(max)", 'Partial("max")', "Partial(MAX)"],
        ["_S(0,2)", "_S(0, 2)", "_StridedShard(dim=0, sf=2)", "_StridedShard(0, split_factor=2)"],
    ],
    ids=lambda names: names[0],
)
def test_placement_spellings(sent, names):
    def sharded(name):
        args = [tensor(8, 16, placements=[name]), tensor(16, 4, placements=["R"])]
        return {**mm(), "args": args, "meshes": [{"shape": [2]}]}

    assert_alike(sent, *map(sharded, names))


def test_numbers_as_python_writes_them(sent):
    names = ["inf", "-inf", "nan"]
    [request] = sent({"op": "my.op", "args": [*map(float, names), 2**63, 2**63 - 1, 1.0, "NaN"]})
    floats = [{"float": name} for name in names]
    assert request["args"] == [*floats, {"uint64": str(2**63)}, 2**63 - 1, 1.0, "NaN"]
    assert (request["op"], type(request["args"][5])) == ("my.op.default", float)


@pytest.mark.parametrize(
    ("request_", "code", "message"),
    [
        ({**mm(), "op": "aten.admm.default"}, "unknown_op", r"did you mean aten\.addmm"),
        ({**mm(), "op": "aten::sofmax"}, "unknown_op", r"did you mean aten\.softmax\?"),
        ({**mm(), "op": "aten.add.tensor"}, "unknown_op", r"did you mean aten\.add\.Tensor\?"),
        ({**mm(), "op": "aten.add.default"}, "unknown_op", "overloads of aten.add are .*Scalar"),
        ({**mm(), "op": "torch.mn"}, "unknown_op", r"did you mean aten\.mm\?"),
        ({**mm(), "op": "add.Tensor"}, "unknown_op", r"did you mean aten\.add\.Tensor\?"),
        ({**mm(), "op": "aten.mn"}, "unknown_op", r"did you mean aten\.mm\?"),
        ({**mm(), "op": "atne::mm"}, "unknown_op", r"did you mean aten\.mm\?"),
        ({**mm(), "op": "torch.ops.atn.mm.default"}, "unknown_op", r"mean aten\.mm\.default\?"),
        ({**mm(), "op": "ATEN.MM"}, "unknown_op", r"did you mean aten\.mm\?"),
        ({**mm(), "op": "torch.nn.functional.gelu"}, "unknown_op", r"did you mean aten\.gelu\?"),
        ({**mm(), "op": "F.sofmax"}, "unknown_op", r"did you mean aten\.softmax\?"),
        ({**mm(), "op": "mylib.mm"}, "unknown_op", "aten ops$"),
        (
            {"op": "aten.sum", "args": [tensor(2)], "kwargs": {"dim": [0], "keepdims": True}},
            "bad_request",
            "dim_IntList: .*did you mean 'keepdim'",
        ),
        ({"op": "aten.add", "args": []}, "bad_request", "overloads of aten.add are"),
        ({"op": "aten.add", "args": [tensor(-1)]}, "bad_request", "is negative$"),
        ({"op": "aten.mm", "agrs": []}, "bad_request", "'agrs'; did you mean 'args'"),
        ({**mm(), "mesh": []}, "bad_request", "'mesh'; did you mean 'meshes'"),
        ({**mm(), "args": [tensor(2, strides=[2])]}, "bad_request", r"args\[0\].*mean 'stride'"),
        ({**mm(), "args": [{"shape": [2]}]}, "bad_request", "'shape'; did you mean 'size'"),
        (
            {"op": "aten.sum.dim_IntList", "args": [tensor(2), [0]], "kwargs": {"keepdims": True}},
            "bad_request",
            "did you mean 'keepdim'",
        ),
        ({**mm(), "args": [tensor(2), tensor(-1)]}, "bad_request", r"args\[1\].size\[0\] is neg"),
        ({**mm(), "args": json.loads("[" * 40 + "]" * 40)}, "limit", "32 levels"),
    ],
)
def test_a_mistake_gets_its_line_and_a_suggestion(query, request_, code, message):
    replies = query([mm(1), request_, mm(3)])
    assert rows_of(replies) == [1, "error", 3]
    assert replies[1]["error"]["code"] == code
    assert re.match(f"line 2: .*{message}", replies[1]["error"]["message"])


def test_the_users_text_cannot_steer_the_terminal(shardprop):
    name = "aten.\x1b[2J\x9b\u202e"
    answered = shardprop("query", "--embedded", input=json.dumps({"op": name})).stdout
    assert answered.isascii() and name in json.loads(answered)["error"]["message"]
    assert r"cannot read aten.\x1b[2J\xc2\x9b\xe2\x80\xae:" in shardprop("query", name).stderr


def test_a_long_input_is_cut_into_reads_anywhere(query):
    text = "\n".join(LAYOUTS[name] for name in ("trailing commas", "indented array", "comments"))
    assert rows_of(query((text.replace("\n\t}", ",\n\t}") + "\n") * 400)) == [1, 2, 3] * 1200
