"""`shardprop plan`, and `graph` on a training step."""

import itertools
import json
import re
import subprocess

import pytest
import torch
from shardprop.torch import capture
from torch import nn

from tests.capture.real_step import fake_ranks, measure
from tests.capture.test_real_steps import BF16, BLOCKS, LAYERS, TP, USUAL, causal_lm, llama, planned
from tests.cli.test_graph import HOSTILE, mlp, rows

pytestmark = pytest.mark.filterwarnings("ignore")

LENGTH = 128
LLAMA = llama, "tokens", TP | {"mp_policy": BF16}
BASE_PLAN = causal_lm().config.base_model_tp_plan
CAUSAL_LM = causal_lm, "input_ids", USUAL | {"fully_shard": LAYERS, "tp_plan": BASE_PLAN}
WHOLE_PLAN = causal_lm, "input_ids", CAUSAL_LM[2] | {"tp_plan": causal_lm().tp_plan}


def captured(make_model, name, options, mesh=None, samples=4, device="cpu"):
    mesh = mesh or {"dp": 2, "tp": 2}
    with torch.device("meta"):
        model, tokens = make_model(), torch.empty(samples, LENGTH, dtype=torch.int64)
    placements = {name: ["R" if dim == "tp" else "S(0)" for dim in mesh]}
    return capture(
        model, {name: tokens}, mesh=mesh, placements=placements, device=device, **options
    )


@pytest.fixture(scope="module")
def graph():
    return captured(*LLAMA)


@pytest.fixture
def run(build, tmp_path):
    def run(command, graph, *flags, status=0, name="model.json"):
        (tmp_path / name).write_text(json.dumps(graph))
        words = [build / "shardprop", command, name, *map(str, flags)]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def search(run):
    return lambda graph, *flags: json.loads(run("plan", graph, "--json", *flags).stdout)


def choices(candidate):
    keys = "replicate", "shard", "tp", "micro_batch", "checkpointing"
    return tuple(candidate[key] for key in keys)


def test_it_tries_everything_and_sorts_it(graph, search):
    found = search(graph, "--gpus", 4, "--batch", 8, "--memory", "8MiB")
    assert sorted(map(choices, found["candidates"])) == sorted(
        (replicate, shard, tp, micro_batch, level)
        for replicate, shard, tp, micro_batch in itertools.product((1, 2, 4, 8), repeat=4)
        if replicate * shard * tp == 4 and replicate * shard * micro_batch <= 8
        for level in ("none", "selective", "full")
    )
    fitting = [c for c in found["candidates"] if c["peak_bytes"] <= found["usable_bytes"]]
    others = found["candidates"][len(fitting) :]
    assert fitting == found["candidates"][: len(fitting)] and all(c["fits"] for c in fitting)
    assert fitting and [c["time_us"] for c in fitting] == sorted(c["time_us"] for c in fitting)
    assert others and all(not c["fits"] and "too much" in c["why"] for c in others)


def test_a_candidate_is_what_its_own_capture_gives(graph, search):
    candidates = search(graph, "--gpus", 32, "--batch", 24)["candidates"]
    (candidate,) = (
        c for c in candidates if "shard" in c and choices(c) == (2, 4, 4, 3, "selective")
    )
    options = LLAMA[2] | {"checkpoint": BLOCKS, "selective": True}
    mesh = {"replicate": 2, "shard": 4, "tp": 4}
    totals = planned(captured(llama, "tokens", options, mesh, samples=24))["totals"]
    assert (totals["step"]["memory"], totals["step"]["time_us"]) == (
        candidate["memory"],
        candidate["time_us"],
    )


def test_what_cannot_run_says_why(graph, run):
    text = run("plan", graph, "--gpus", 16, "--batch", 8).stdout
    assert "tp=1: 8 samples do not divide among 16 data-parallel ranks" in text
    assert re.search(r"tp=16: in blocks\.0\.attention, .*heads or other sizes do not divide", text)
    assert "Pipeline, context and expert parallelism are not searched." in text


def test_the_tables_and_the_progress(graph, run, search):
    flags = "--gpus", 4, "--batch", 8, "--memory", "8MiB"
    candidates, done = search(graph, *flags)["candidates"], run("plan", graph, *flags)
    best_of_split = {choices(c)[:3]: choices(c) for c in reversed(candidates)}.values()

    def shown(text):
        return [tuple(row[:5]) for row in rows(text) if row[0].isdigit()]

    assert sorted(shown(done.stdout)) == sorted(tuple(map(str, c)) for c in best_of_split)
    everything = shown(run("plan", graph, *flags, "--all").stdout)
    assert everything == [tuple(map(str, choices(c))) for c in candidates]
    assert done.stderr.endswith("#] 100%\n")


def test_nothing_fits(graph, run):
    done = run("plan", graph, "--gpus", 2, "--batch", 2, "--memory", "1M", status=1)
    assert "too much" in done.stdout and "fully_shard" not in done.stdout
    assert "no set-up of model.json fits" in done.stderr


@pytest.mark.parametrize(
    ("subject", "gpus", "batch", "flags", "expected"),
    [
        (LLAMA, 4, 8, ["--memory", "5M"], "checkpoint_wrapper"),
        (LLAMA, 8, 4, ["--memory", "4M", "--tflops", "0.01"], "parallelize_module"),
        (LLAMA, 2, 2, ["--memory", "8M", "--tflops", "0.01"], "save_some_ops"),
        (
            LLAMA,
            16,
            16,
            ["--network-bandwidth", "1Mb/s", "--devices-per-host", 2],
            '"replicate", "shard"]',
        ),
        (CAUSAL_LM, 4, 2, [], "ALL_PARALLEL_STYLES"),
        (WHOLE_PLAN, 4, 1, [], "ALL_PARALLEL_STYLES"),
    ],
)
def test_the_printed_lines_give_the_best_set_up(run, search, subject, gpus, batch, flags, expected):
    make_model, name, options = subject
    graph, flags = captured(*subject), ["--gpus", gpus, "--batch", batch, *flags]
    lines = run("plan", graph, *flags).stdout.partition("that you captured:\n\n")[2]
    found = search(graph, *flags)
    assert lines == found["setup"] and expected in lines

    best = found["candidates"][0]
    with fake_ranks(gpus):
        names = {"model": make_model(), "tp_plan": options["tp_plan"]}
        exec(lines, names)
        assert names["mesh"].shape == choices(best)[:3]
        assert names["micro_batch"] * names["micro_batches"] * gpus == batch * best["tp"]
        inputs = {name: torch.zeros(names["micro_batch"], LENGTH, dtype=torch.int64)}
        real = measure(names["model"], inputs, options, names["micro_batches"])
    assert best["peak_bytes"] == pytest.approx(real.peak_bytes, rel=0.05)


def test_names_stay_text_in_the_lines_and_the_page(run, search, tmp_path):
    name = HOSTILE.replace("[", "").replace(".", "") + "\\"
    model = nn.Sequential()
    model.add_module(name, nn.Linear(8, 8))
    graph = capture(model, torch.ones(2, 8), fully_shard=[name], optimizer="sgd", device="cpu")
    lines = search(graph, "--gpus", 2, "--batch", 2)["setup"]
    assert "\x1b" not in lines and "\x9b" not in lines
    with fake_ranks(2):
        exec(lines, {"model": model})
    assert type(model[0]).__name__ == "FSDPLinear"

    run("plan", graph, "--gpus", 2, "--batch", 2, "--html", "page.html", name="<img>.json")
    page = (tmp_path / "page.html").read_text()
    assert "<img" not in page and "<script" not in page


def test_the_page_has_a_dot_for_each_set_up(graph, run, search, tmp_path):
    flags = "--gpus", 4, "--batch", 8, "--memory", "8MiB"
    for _ in range(2):  # The second replaces the first.
        candidates = search(graph, *flags, "--html", "page.html")["candidates"]
    dots = re.findall(r"cx='(.*?)' cy='(.*?)' r='4'", (tmp_path / "page.html").read_text())[::-1]
    for key, places in (
        ("time_us", [float(x) for x, _ in dots]),
        ("peak_bytes", [-float(y) for _, y in dots]),
    ):
        ordered = [
            place for _, place in sorted(zip((c[key] for c in candidates), places, strict=True))
        ]
        assert ordered == sorted(ordered) and ordered[0] < ordered[-1]
    assert "write over" in run("plan", graph, *flags, "--html", "model.json", status=2).stderr


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (["--gpu", "H200"], ["--gpu", "h200"]),
        (["--gpu", "h200", "--memory", "80 GB", "--memory-bandwidth", "3.35TB/s"], []),
        (["--network-bandwidth", "400Gbps"], []),
        (["--network-bandwidth", "100 Gbit/s"], ["--network-bandwidth", "12.5GB/s"]),
        (["--batch", "1,024"], ["--batch", "1024"]),
    ],
)
def test_figures_as_people_type_them(graph, search, typed, plain):
    first, second = (search(graph, "--gpus", 16, "--batch", 16, *flags) for flags in (typed, plain))
    assert first | {"gpu": None} == second | {"gpu": None}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--gpus", "0"], "--gpus takes a whole number"),
        (["--batch", "1.5"], "--batch takes a whole number"),
        (["--gpu", "v100"], "a100, h100, h200 or b200, not 'v100'"),
        (["--memory", "80"], "a size with its unit"),
        (["--network-bandwidth", "400"], "a rate with its unit"),
        (["--tflops", "nan"], "--tflops takes a number"),
    ],
)
def test_a_bad_flag_is_named(graph, run, flags, cause):
    assert cause in run("plan", graph, "--gpus", 2, "--batch", 2, *flags, status=2).stderr


def test_a_graph_without_a_step_has_a_time_but_no_search(run):
    assert (
        "capture it with fully_shard"
        in run("plan", mlp(), "--gpus", 2, "--batch", 2, status=1).stderr
    )
    plain, timed = (
        json.loads(run("graph", mlp(), "--json", *flags).stdout)["totals"]
        for flags in ([], ["--gpu", "a100"])
    )
    step = timed.pop("step")
    assert plain == timed and step["time_us"] > step["computing_us"] > 0


def test_graph_shows_the_step(graph, run):
    meshes = "--mesh", "dp=4,tp=1", "--mesh", "dp=8,tp=1"
    done = run("graph", graph, *meshes, "--memory", "1M", status=1)
    assert "4 samples, too few for 8 data-parallel ranks" in done.stderr
    labels = [row[0] for row in rows(done.stdout)]
    for kind in "parameters", "gradients", "optimizer", "activations", "buffers", "computing":
        assert f"of that, {kind}" in labels
    assert ["fits in 922 KiB, of h100", "no", "failed"] in rows(done.stdout)
    assert "all_gather over dp of parameters in blocks.* (forward)" in done.stdout

    checkpointed = captured(llama, "tokens", LLAMA[2] | {"checkpoint": BLOCKS})
    plan = json.loads(run("graph", checkpointed, "--json", "--html", "page.html").stdout)
    assert sum(g["count"] for g in plan["groups"]) == sum(plan["totals"]["collectives"].values())
    assert sum(g["bytes"] for g in plan["groups"]) == sum(plan["bytes_over"].values())
    assert any(group["phase"] == "recomputation" for group in plan["groups"])
