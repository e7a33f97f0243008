"""Models as people write them are captured, with the ops that a GPU would run, and plan."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from llama import Config, Llama
from shardprop.torch import capture
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.tensor.parallel import ColwiseParallel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

from tests.bench.placed_llama import placed_graph
from tests.capture.test_capture import Calling, layers, meta, ops, plan

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"vocab_size": 512, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
TEXT = {"input_ids": meta(4, 32, dtype=torch.int64), "labels": meta(4, 32, dtype=torch.int64)}
IMAGES = {"pixel_values": meta(4, 3, 32, 32), "labels": meta(4, dtype=torch.int64)}


def causal_lm(name, dtype=torch.bfloat16, **options):
    config = transformers.AutoConfig.for_model(name, use_cache=False, **SIZES, **HEADS)
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, **options)


def checkpointing_llama():
    model = causal_lm("llama")
    model.gradient_checkpointing_enable()
    return model


def vit():
    config = transformers.ViTConfig(image_size=32, patch_size=8, num_attention_heads=4, **SIZES)
    return transformers.ViTForImageClassification(config)


def t5():
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(vocab_size=512, decoder_start_token_id=0, **sizes)
    return transformers.T5ForConditionalGeneration(config)


MODELS = {
    "llama": (lambda: causal_lm("llama"), TEXT),
    "llama with a mask": (
        lambda: causal_lm("llama"),
        TEXT | {"attention_mask": TEXT["labels"] + 0},
    ),
    "llama that checkpoints": (checkpointing_llama, TEXT),
    "llama with flex attention": (
        lambda: causal_lm("llama", attn_implementation="flex_attention"),
        TEXT,
    ),
    "mixtral": (lambda: causal_lm("mixtral"), TEXT),
    "mixtral in float32": (lambda: causal_lm("mixtral", torch.float32), TEXT),
    "qwen3 moe": (lambda: causal_lm("qwen3_moe"), TEXT),
    "vit": (vit, IMAGES),
    "t5": (t5, TEXT),
}


@pytest.mark.parametrize("with_fsdp", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_transformers_models_plan(name, with_fsdp):
    make, inputs = MODELS[name]
    with torch.device("meta"):
        model = make().train()
    options = (
        {"fully_shard": [], "tp_plan": model.tp_plan, "optimizer": "adamw"} if with_fsdp else {}
    )
    placements = {next(iter(inputs)): "S(0),R"}
    graph = capture(model, inputs, mesh={"dp": 2, "tp": 2}, placements=placements, **options)
    gradients = {output.get("name") for output in graph["outputs"]}
    assert gradients >= {f"{name}.grad" for name, _ in model.named_parameters()}
    counts = plan(graph)["totals"]["collectives"]
    assert counts["reduce_scatter"] == 1 if with_fsdp else counts["all_reduce"]


def test_every_routed_token_is_computed():
    graph = capture(causal_lm("mixtral"), TEXT, fully_shard=[])
    rows = {
        reply["outputs"][0]["size"][0]
        for node, reply in zip(graph["nodes"], plan(graph)["nodes"], strict=True)
        if "grouped_mm" in node["op"] and node["phase"] == "forward"
    }
    assert rows == {4 * 32 * 2}


def test_a_module_that_depends_on_values_is_named():
    with pytest.raises(RuntimeError, match=r"'model.layers.0.mlp.experts'.*grouped_mm"):
        capture(causal_lm("mixtral", experts_implementation="eager"), TEXT)


@pytest.mark.parametrize("compiled", [False, True])
def test_flex_attention(compiled):
    mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 128, 128, device="cpu")
    attend = torch.compile(flex_attention) if compiled else flex_attention
    model = Calling(lambda _, x: attend(x, x, x, block_mask=mask))
    x = meta(2, 4, 128, 16, dtype=torch.bfloat16, requires_grad=True)
    graph = capture(model, x, mesh=[2], placements={"x": "S(1)"})
    assert any("attention" in op and "backward" in op for op in ops(graph))
    assert plan(graph)["totals"]["collectives"] == {}


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("options", [{}, {"fully_shard": ["inner"]}])
def test_a_model_that_checkpoints_itself(reentrant, options):
    model = Calling(lambda self, x: checkpoint(self.inner, x, use_reentrant=reentrant))
    graph = capture(model, meta(2, 8, requires_grad=True), mesh=[2], **options)
    assert "relu" in ops(graph, module="inner.1", phase="backward")
    assert len(plan(graph)["outputs"]) == 5


def test_a_model_with_checkpoint_wrappers():
    model = nn.Sequential(checkpoint_wrapper(layers()))
    graph = capture(model, meta(2, 8), mesh=[2], fully_shard=["*"], optimizer="adamw")
    assert "relu" in ops(graph, phase="backward")
    assert plan(graph)["totals"]["collectives"] == {"all_gather": 2, "reduce_scatter": 1}


@pytest.mark.parametrize("inside", [False, True])
def test_a_gpu_s_autocast_dropout_and_norm(inside):
    def forward(self, x):
        with torch.autocast("cuda", torch.bfloat16) if inside else torch.enable_grad():
            return F.dropout(self.inner(F.rms_norm(x, [8]))).softmax(1)

    with torch.enable_grad() if inside else torch.autocast("cuda", torch.bfloat16):
        graph = capture(Calling(forward), meta(2, 8, requires_grad=True))
    dtypes = {
        node["op"].split(".")[1]: reply["outputs"][0]["dtype"]
        for node, reply in zip(graph["nodes"], plan(graph)["nodes"], strict=True)
    }
    assert dtypes.items() >= {
        *[("_fused_rms_norm", "float32"), ("_fused_rms_norm_backward", "float32")],
        *[("addmm", "bfloat16"), ("mm", "bfloat16"), ("_softmax", "float32")],
        *[("native_dropout", "bfloat16"), ("native_dropout_backward", "bfloat16")],
    }


def test_placements_by_hand_give_the_collectives_of_the_real_plan():
    graph = placed_graph(Config(), batch=8, length=16)
    graph["meshes"][0]["shape"] = [1, 4]
    counts = {"all_gather": 10, "all_reduce": 5, "reduce_scatter": 10}
    assert plan(graph)["totals"]["collectives"] == counts


def test_a_star_matches_one_part_of_a_path():
    with torch.device("meta"):
        model, tokens = Llama(Config()), torch.empty(2, 8, dtype=torch.int64)
    units = capture(model, tokens, fully_shard="blocks.*")["step"]["units"]
    assert [unit["module"] for unit in units] == ["", "blocks.0", "blocks.1"]


def test_tensor_parallelism_alone_all_reduces_each_gradient():
    mesh, options = {"dp": 2, "tp": 2}, {"tp_plan": {"2": ColwiseParallel()}, "optimizer": "adam"}
    totals = plan(capture(layers(), meta(2, 8), mesh=mesh, **options))["totals"]
    sent = [(c["kind"], c["mesh_dim"], c["bytes"]) for c in totals["step"]["collectives"]]
    assert sent == [("all_reduce", 0, 4 * elements) for elements in (16 * 8, 16, 2 * 16)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fully_shard": ["layers.*"]}, "'layers.\\*' matches nothing; the nearest"),
        ({"optimizer": "lion"}, "optimizer must be one of"),
        ({"tp_plan": {"0": "colwise"}, "mesh": [2]}, 'named "tp"'),
        ({"tp_plan": {"1": "colwise"}}, "module '1': ColwiseParallel takes only"),
        ({"tp_plan": {"0": "packed_colwise"}}, "module '0': the style 'packed_colwise' is not"),
        ({"tp_plan": {"0": "colwise", "2.weight": "rowwise"}}, "names parameters, not modules"),
        ({"fully_shard": [], "placements": {"0.weight": "S(0),R"}}, "only the batch of an input"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        capture(layers(), meta(2, 8), **{"mesh": {"dp": 2, "tp": 2}} | options)


def test_what_no_other_batch_would_give_is_refused():
    halved = nn.Sequential(Calling(lambda self, x: self.inner(x[: len(x) // 2])))
    with pytest.raises(ValueError, match="module '0', aten.slice.Tensor is not in proportion"):
        capture(halved, meta(4, 8), fully_shard=[])
    twice = Calling(lambda self, x: self.inner(x) + self.inner(x))
    with pytest.raises(RuntimeError, match="module 'inner'.*runs twice"):
        capture(twice, meta(4, 8), fully_shard=["inner"])
