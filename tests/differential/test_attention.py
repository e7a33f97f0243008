"""The fused attention kernels and their backward ops."""

import torch

from tests.differential.harness import FLOATS, call, differential

PREFIX = "_scaled_dot_product_"


def draw_qkv(draw, dtype, value_width=None, keys=None):
    batch, key_heads, queries, width = draw.size(4, least=1, most=8)
    heads, keys = key_heads * draw.choice((1, 1, 2)), keys or draw.length(1)
    return (
        draw.tensor([batch, heads, queries, width], dtype),
        draw.tensor([batch, key_heads, keys, width], dtype),
        draw.tensor([batch, key_heads, keys, value_width or width], dtype),
    )


def scores_size(query, key):
    return [*query.shape[:3], key.shape[2]]


@differential(cpu=200, cuda=40, sharded=12, max_declined=0.2, declining={"cuda:": 0.4})
def test_cpu_kernel(draw):
    dtype = draw.dtype(FLOATS, 0.04)
    query, key, value = draw_qkv(draw, dtype, draw.length(1) if draw.chance(0.05) else None)
    kwargs = {"scale": 0.5} if draw.chance() else {}
    if draw.chance(0.4):
        size = [1 if draw.chance(0.2) else n for n in scores_size(query, key)]
        kwargs["attn_mask"] = draw.tensor(size[draw.choice((0, 2)) :], dtype)
    name = PREFIX + "flash_attention_for_cpu"
    if draw.chance() or value.shape != key.shape:
        return call(name, query, key, value, 0.5 * draw.chance(0.05), draw.chance(), **kwargs)
    grad, out = draw.tensor(query.shape, dtype), draw.tensor(query.shape, dtype)
    lse = draw.tensor(query.shape[:3], dtype if dtype == torch.float64 else torch.float32)
    return call(name + "_backward", grad, query, key, value, out, lse, 0.0, False, **kwargs)


def draw_gpu_inputs(draw):
    value_width = draw.length(1) if draw.chance(0.3) else None
    qkv = draw_qkv(draw, draw.choice(FLOATS), value_width, draw.choice((None, None, 130, 260)))
    size = [1 if draw.chance(0.1) else n for n in scores_size(*qkv[:2])]
    return qkv, draw.tensor(size, qkv[0].dtype) if draw.chance(0.3) else None


@differential(cpu=0, cuda=120, sharded=90, mesh_device="cuda", declining={"cuda:": 0.2})
def test_gpu_forward(draw):
    qkv, bias = draw_gpu_inputs(draw)
    kernel = draw.choice(("flash", "efficient", "cudnn"))
    rest = {
        "flash": (0.1, True, draw.chance(0.3)),
        "efficient": (bias, draw.chance(0.7), 0.1),
        "cudnn": (bias, draw.chance(0.7), 0.1, True, draw.chance(0.1)),
    }
    return call(f"{PREFIX}{kernel}_attention", *qkv, *rest[kernel])


@differential(cpu=0, cuda=90, sharded=60, mesh_device="cuda", declining={"cuda:": 0.35})
def test_gpu_backward(draw):
    qkv, bias = draw_gpu_inputs(draw)
    size = [*qkv[0].shape[:3], qkv[2].shape[3]]
    grad, out = draw.tensor(size, qkv[0].dtype), draw.tensor(size, qkv[0].dtype)
    lse = draw.tensor(size[:3], torch.float32)
    random_state = torch.zeros((), dtype=torch.int64), torch.zeros((), dtype=torch.int64)
    lengths = None, None, size[2], qkv[1].shape[2]
    kernel = draw.choice(("flash", "efficient", "cudnn"))
    rest = {
        "flash": (out, lse, *lengths, 0.1, True, *random_state),
        "efficient": (bias, out, lse, *random_state, 0.1, [True, True, True, draw.chance()]),
        "cudnn": (out, lse, *random_state, bias, *lengths, 0.1, True),
    }
    return call(f"{PREFIX}{kernel}_attention_backward", grad, *qkv, *rest[kernel])


@differential(cpu=0, cuda=40, max_declined=0.25)
def test_raw_flash_attention(draw):
    packed, dtype = draw.chance(), draw.choice(FLOATS)
    size = draw.size(3 if packed else 4)
    grad, query, key, value, out = (draw.tensor(size, dtype) for _ in range(5))
    starts = torch.zeros(3, dtype=torch.int32) if packed else None
    rest = starts, starts, 2, 2, 0.0, True
    if draw.chance():
        return call("_flash_attention_forward", query, key, value, *rest, False)
    lse, state = draw.tensor(size[:-1], torch.float32), torch.zeros(2, dtype=torch.uint64)
    return call("_flash_attention_backward", grad, query, key, value, out, lse, *rest, state, state)
