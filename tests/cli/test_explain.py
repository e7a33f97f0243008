import json
import re

import pytest

MM = ["--mesh", "dp=2,tp=4", "mm", "bf16[8192,4096] S(0),S(1)", "bf16[4096,14336] R,S(1)"]
MM_REQUEST = {
    "op": "aten.mm.default",
    "args": [
        {"size": [8192, 4096], "dtype": "bfloat16", "placements": ["S(0)", "S(1)"]},
        {"size": [4096, 14336], "dtype": "bfloat16", "placements": ["R", "S(1)"]},
    ],
    "meshes": [{"shape": [2, 4], "names": ["dp", "tp"]}],
}


def rows(text):
    return [re.split(r" {2,}", line.strip()) for line in text.splitlines()]


@pytest.fixture
def explain(shardprop):
    def run(*arguments, **options):
        done = shardprop("explain", *arguments, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


@pytest.fixture
def typed(explain, stand_in):
    """Gives a typed call as it goes on the wire."""

    def run(*arguments):
        with stand_in(lambda calls: [[1, call[1], None, call[3][0]] for call in calls]) as path:
            return json.loads(explain("--socket", path, "--json", *arguments))

    return run


def test_it_shows_the_choice_each_collective_and_the_runners_up(explain):
    text = explain(*MM)
    assert text.startswith("aten.mm.default on the mesh dp=2,tp=4 (cpu), answered by C rules\n")
    assert ["self", "bfloat16[8192,4096]", "S(0),S(1)", "S(0),S(1)", "[4096,1024]"] in rows(text)
    assert ["mat2", "bfloat16[4096,14336]", "R,S(1)", "R,S(0)", "[1024,14336]"] in rows(text)
    assert ["output", "bfloat16[8192,14336]", "S(0),P(sum)", "[4096,14336]"] in rows(text)
    assert "estimates of DTensor's cost model" in text

    details = json.loads(explain("--json", *MM))["explain"]
    (collective,) = details["collectives"]
    moved = [row for row in rows(text) if row[0] == collective["kind"]]
    size, time = f"{collective['bytes'] >> 20} MiB", f"{collective['time_us']:.0f} us"
    assert moved == [[collective["kind"], "tp", "mat2", "S(1)", "S(0)", size, time]]
    listed = rows(text.split("rejected candidates:\n")[1].split("\n\n")[0])
    assert listed[0] == ["time", "self", "mat2", "output"]
    assert details["rejected"]
    assert [row[1:] for row in listed[1:]] == [
        [",".join(placements) for placements in candidate["inputs"] + candidate["outputs"]]
        for candidate in details["rejected"]
    ]


def test_a_typed_call_a_file_and_a_daemon_agree(explain, query, daemon, tmp_path):
    file = tmp_path / "request.json"
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(MM_REQUEST | {"op": "mm"}, indent=2).encode())
    text = explain(*MM)
    assert explain(file) == explain(input=json.dumps(MM_REQUEST)) == text
    assert explain("--socket", daemon.socket, *MM) == text
    assert [json.loads(explain("--json", *MM))] == query([MM_REQUEST | {"explain": True}])


def test_a_mesh_flag_resizes_a_files_mesh(explain):
    text = explain("--mesh", "tp=8", input=json.dumps(MM_REQUEST))
    assert text == explain("--mesh", "dp=2,tp=8", *MM[2:])


def test_a_call_that_moves_nothing_says_so(explain):
    assert "No collectives" in explain("--mesh", "4", "relu", "f32[8,8] S(0)")


def test_without_a_mesh_it_shows_layouts_and_aliasing(explain):
    assert rows(explain("t", "f32[8,16]"))[-1] == [
        *("output", "float32[16,8]", "[1,16]", "0", "cpu", "a view of self")
    ]
    assert rows(explain("add", "f32[8]", "1", "out=f32[8]"))[-1][-1] == "is out"
    assert rows(explain("add", "f32[8]", "1"))[-1][-1] == "new"


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        ("f32[8,4] cuda", "fused path applies"),
        ("f16[8,4] cuda", r"one op for each tensor: .*self\[1\].*float16"),
        ("f32[8,4] cuda:1", r"one op for each tensor: .*cuda:1"),
        ("f32[8,4] cuda stride=[8,1]", r"one op for each tensor: .*self\[1\]"),
    ],
)
def test_a_foreach_call_says_whether_it_is_fused(explain, second, verdict):
    assert re.search(verdict, explain("_foreach_mul_", f"[f32[8,4] cuda, {second}]", "2.0"))


def test_a_foreach_call_on_xla_is_not_fused(explain):
    text = explain("--device", "xla", "_foreach_neg", "[f32[8], f32[8]]")
    assert re.search("one op for each tensor: .*xla", text)


@pytest.mark.parametrize(
    "written",
    [
        "bf16[8,16] S(0),R",
        "  torch.bfloat16 [8, 16]   S(0), R ",
        "bf16(8,16) S(0) R",
        "bf16[8, 16]| S(0)R",
        "bf16[8,16] (Shard(dim=0), Replicate())",
        "bf16[8,16,] [s(0), r]",
        "bf16[8,16] placements=S(0),R",
        "Spec(bf16[8, 16](S(0)R))",
    ],
)
def test_ways_to_type_a_tensor(typed, written):
    assert typed("--mesh", "2x4", "relu", written)["args"] == [
        {"dtype": "bfloat16", "size": [8, 16], "placements": ["S(0)", "R"]}
    ]


def test_a_call_as_pytorch_prints_it(typed, shardprop):
    specs = ["Spec(bf16[64, 32](S(0)[0]S(0)[1]))", "Spec(bf16[32, 8](P(sum)_S(1, 2)))"]
    plain = ["bf16[64,32] S(0),S(0)", "bf16[32,8] P(sum),_S(1,2)"]
    assert typed("--mesh=2x4", "--device=CUDA", "torch.mm", *specs) == typed(
        "--mesh=2x4", "--device=cuda", "mm", *plain
    )
    assert typed("--mesh=2x4", "torch.cat", f"[{', '.join(specs)}]") == typed(
        "--mesh=2x4", "cat", f"[{', '.join(plain)}]"
    )
    assert typed("torch.linalg.inv", "f32[2,2]")["op"] == "aten.linalg_inv.default"
    reordered = shardprop("explain", "--mesh=2x4", "t", "Spec(f32[8, 8](S(0)[1]S(0)[0]))")
    assert "only the default shard order" in reordered.stderr


@pytest.mark.parametrize("written", ["2x4", "2,4", "2 x 4", "2×4", "[2, 4]", "(2,4)", "2 4"])
def test_ways_to_type_a_mesh(typed, written):
    assert typed("--mesh", written, "relu", "f32[8]")["meshes"] == [{"shape": [2, 4]}]


def test_named_meshes_devices_and_replication(typed):
    flags = ["--mesh", "{'x': 2, 'expert': 4}", "--devices-per-host", "4"]
    request = typed(*flags, "add", "f32[8,4][1,8]cuda offset=2", "f32[4] RS(0)")
    assert request["meshes"] == [
        {"shape": [2, 4], "names": ["x", "expert"], "devices_per_host": 4, "device": "cuda"}
    ]
    assert request["args"] == [
        {"dtype": "float32", "size": [8, 4], "stride": [1, 8], "device": "cuda"}
        | {"storage_offset": 2, "placements": ["R", "R"]},
        {"dtype": "float32", "size": [4], "placements": ["R", "S(0)"]},
    ]


def test_a_list_tells_its_commas_from_those_of_placements(typed):
    tensors = "[i64[4] S(0),P(max), None, i64[4] R, _S(0,2) cuda, i64[]]"
    listed = typed("--mesh", "2x2", "index", "f32[8,8,8,8]", tensors)["args"][1]
    assert [tensor and tensor["placements"] for tensor in listed] == [
        *(["S(0)", "P(max)"], None, ["R", "_S(0,2)"], ["R", "R"])
    ]


def test_values_that_are_not_tensors(typed):
    written = ["-1", "1.0", "-.5", "1e-5", "-inf", "True", "None", "[1,-2]", "(3,)", "4,5", "tanh"]
    request = typed("my::op.default", *written, "ab,bc->ac", "'7'", "dim=-1", "--json", "pad = []")
    values = [-1, 1.0, -0.5, 1e-5, {"float": "-inf"}, True, None, [1, -2], [3], [4, 5], "tanh"]
    assert json.dumps(request["args"]) == json.dumps([*values, "ab,bc->ac", "7"])
    assert request["kwargs"] == {"dim": -1, "pad": []}


def test_the_arguments_choose_the_overload(typed):
    request = typed("sum", "f32[8,4]", "dim=1", "dtype=bf16")
    assert (request["op"], request["kwargs"]["dtype"]) == ("aten.sum.dim_IntList", "bfloat16")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["mm", "f32[8,16]", "f32[8,16]"], 1, "mat2 has size [8, 16]"),
        (["matmull", "f32[8]", "f32[8]"], 1, "did you mean aten.matmul?"),
        (["relu", "f33[8]"], 1, "'f33' is not a dtype"),
        (["relu", "f32[8,16"], 1, "in 'f32[8,16': expected ',' or ']' at the end"),
        (["relu", "f32[8] strides=[1]"], 1, "did you mean 'stride'?"),
        (["relu", "f32[8] [1] [1]"], 1, "has its 'stride' already"),
        (["relu", "f32[99999999999999999999]"], 1, "does not fit in 64 bits"),
        (["relu", "[" * 5000], 1, "nested too deeply"),
        (["relu", b"f32[8] \xff"], 1, "not UTF-8"),
        (["sum", "f32[8] dim=0"], 1, "a keyword argument goes in quotes of its own"),
        (["sum", "f32[8]", "dim=0", "dim=0"], 1, "dim is given twice"),
        (["cat", "f32[8], f32[8]"], 1, "at 'f32[8]'"),
        (["cat", "f32[8] f32[8]"], 1, "several tensors go in a list"),
        (["relu", "f32[8] S(0)"], 1, "placements need a mesh"),
        (["--mesh", "4", "relu", "f32[8]", "S(0)"], 1, "the same quotes as their tensor"),
        (["--mesh", "4", "relu", "f32[8] S(0"], 1, "'(' after S is not closed"),
        (["--mesh", "2x2", "relu", "f32[8] S(0)"], 1, "one for each of 2 mesh dimensions"),
        (["--mesh", "4", "full", "[8]", "1"], 1, "with shardpropd running"),
        (["mm(f32[8,8], f32[8,8])"], 1, "each argument in quotes of its own"),
        (["--socket", "nothing-here", "relu", "f32[8]"], 1, "nothing-here"),
        (["-"], 1, "standard input holds no request"),
        (["--mesh", "dp=0", "relu", "f32[8]"], 2, "each dimension needs a size"),
        (["--mesh", "", "relu", "f32[8]"], 2, "each dimension needs a size"),
        (["--mesh", "dp=2,4", "relu", "f32[8]"], 2, "name every dimension, or none"),
        (["--mesh", "dp=2,dp=4", "relu", "f32[8]"], 2, "a name comes twice"),
        (["--mesh", "dp=2", "--mesh", "tp=4", "relu", "f32[8]"], 2, "takes one --mesh"),
        (["--devices-per-host", "0", "relu", "f32[8]"], 2, "whole number from 1 up"),
    ],
)
def test_errors_name_their_cause(shardprop, tmp_path, arguments, status, cause):
    done = shardprop("explain", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr


def test_a_broken_request_costs_only_itself(shardprop):
    good = json.dumps(MM_REQUEST)
    lines = f'{good}\n{{"op": "aten.mm", "args": [}}\n{{"nodes": []}}\n{good}\n'
    done = shardprop("explain", input=lines)
    assert (done.returncode, done.stdout.count("aten.mm.default on")) == (1, 2)
    assert "line 2: not valid JSON" in done.stderr
    assert "line 3: this is a graph" in done.stderr
    replies = map(json.loads, shardprop("explain", "--json", input=lines).stdout.splitlines())
    assert ["error" in reply for reply in replies] == [False, True, True, False]


def test_names_cannot_steer_the_terminal(explain):
    request = MM_REQUEST | {"meshes": [{"shape": [2, 4], "names": ["dp", "\x1b[2J\x9b"]}]}
    text = explain(input=json.dumps(request))
    assert text.replace("\n", "").isprintable()
    assert text.count(r"\x1b[2J\xc2\x9b") == 2


def test_it_shows_dtensors_choice_beside_a_corrected_one(explain):
    call = ["--mesh", "4", "mse_loss_backward", "f32[] R", "f32[8,4] S(0)", "f32[8,4] S(0)", "1"]
    text = explain(*call)
    assert ["tensor", "given", "chosen", "DTensor's", "local size"] in rows(text)
    assert ["output", "float32[8,4]", "R", "S(0)", "[8,4]"] in rows(text)
    assert "Corrected: stock DTensor would give a wrong result, since each rank" in text
    assert json.loads(explain("--json", *call))["explain"]["dtensor"]["outputs"] == [["S(0)"]]
    assert "DTensor's  " not in explain(*MM)


@pytest.mark.parametrize(
    ("call", "steps", "size", "placement"),
    [
        (["linear", "f32[8,4] S(0)", "f32[16,4] R", "f32[16] R"], "t addmm", [8, 16], "S(0)"),
        (
            ["linear", "f32[2,8,4] R", "f32[16,4] S(0)"],
            "t view mm _unsafe_view",
            [2, 8, 16],
            "S(2)",
        ),
        (["matmul", "f32[8,4] S(1)", "f32[4,16] S(0)"], "mm", [8, 16], "P(sum)"),
        (["softmax", "f32[8,4] S(0)", "1"], "_softmax", [8, 4], "S(0)"),
    ],
)
def test_it_takes_a_composite_op_with_no_daemon(explain, call, steps, size, placement):
    reply = json.loads(explain("--embedded", "--json", "--mesh", "4", *call))
    assert [step["op"].split(".")[1] for step in reply["steps"]] == steps.split()
    assert [(out["size"], out["placements"]) for out in reply["outputs"]] == [(size, [placement])]
