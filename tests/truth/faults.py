"""The calls for which DTensor's own choice is untrue. docs/dtensor-faults.md has the same list."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import torch

from tests.differential.harness import Call, call


@dataclass
class Fault:
    title: str
    ops: str  # a pattern for the op's name and overload
    applies: Callable
    example: Call
    placements: str  # of the example's tensors
    effect: str = "is wrong"  # on the example; or "raises" or "crashes"
    mesh: tuple = (2,)
    up_to: str = ""  # the last release that gets the example wrong

    def covers(self, trial):
        return re.match(rf"aten\.({self.ops})\b", str(trial.call.op)) and self.applies(trial)


def counting(*size):
    return torch.arange(torch.Size(size).numel(), dtype=torch.float64).view(size) + 1.5


def is_partial(trial, index=0):
    return any("P(" in text for text in trial.placements[index])


def sharded_dims(trial, index=0):
    found = (re.match(r"_?S\((\d+)", text) for text in trial.placements[index])
    return {int(match[1]) for match in found if match}


def has_empty_shard(trial):
    return any(0 in size for size in trial.local_sizes())


def casts_parts_to_integers(trial):
    source = trial.tensors[1 if "copy_" in str(trial.call.op) else 0].dtype
    target = trial.reply["outputs"][0]["dtype"]
    inexact = source.is_floating_point or source.is_complex
    return is_partial(trial) and (target == "bool" or (inexact and "int" in target))


def sizes_differ_along_shards(trial):
    sizes = [tensor.shape for tensor in trial.tensors]
    return any(len({size[d : d + 1] for size in sizes}) > 1 for d in sharded_dims(trial))


def broadcasts_a_batch(trial):
    first, second = trial.tensors[:2]
    shards = [[text if "S(" in text else "" for text in texts] for texts in trial.placements[:2]]
    return shards[0] != shards[1] or (any(shards[0]) and first.shape[:-2] != second.shape[:-2])


def has_misplaced_keyword(trial):
    keywords = range(len(trial.reply["inputs"]), len(trial.tensors))
    has_batch = "pinv" in str(trial.call.op) and sharded_dims(trial)
    return any(is_distributed(trial, i) or (has_batch and trial.tensors[i].ndim) for i in keywords)


def elements_differ(trial):
    elements = trial.placements[: len(trial.call.args[0])]
    partials = {tuple(text if "P(" in text else "" for text in texts) for texts in elements}
    return len(partials) > 1


def is_distributed(trial, index=0):
    return set(trial.placements[index]) != {"R"}


def shards_a_dimension_twice(trial):
    shards = [text for text in trial.placements[0] if "S(" in text]
    return len(sharded_dims(trial)) < len(shards)


def is_strided(trial):
    return any(text.startswith("_S") for text in trial.placements[0])


def has_uneven_nested_shards(trial):
    is_uneven = len(set(map(tuple, trial.local_sizes()))) > 1
    return is_uneven and (is_strided(trial) or shards_a_dimension_twice(trial))


def has_wide_mask(trial):
    indices = [index for index in trial.call.args[1] if index is not None]
    is_wide = any(index.dtype in (torch.bool, torch.uint8) and index.ndim > 1 for index in indices)
    return is_wide and sharded_dims(trial)


def pools_one_image(trial):
    """Its first dimension is then the channels, not the batch."""
    return trial.tensors[0].ndim == (3 if "2d" in str(trial.call.op) else 4) and sharded_dims(trial)


# The one fault whose calls are still run, because it excuses only an error.
EMPTY_SHARD = Fault(
    "Kernels that refuse an empty shard",
    r"a?(max|min)|_?(foreach_)?(norm|max)|linalg_vector_norm|embedding|_fft_\w+|\w*(batch_norm|pool|upsample)\w*",
    has_empty_shard,
    call("max", counting(1)),
    "S(0)",
    "raises",
)

FAULTS = [
    Fault(
        "Filling a partial tensor",
        "fill_?",
        is_partial,
        call("fill_.Scalar", counting(2), 2),
        "P(sum)",
    ),
    Fault(
        "Casting parts to integers",
        "to|_to_copy|copy_|(nan|cum)?sum",
        casts_parts_to_integers,
        call("sum", counting(64), dtype=torch.int64),
        "P(sum)",
    ),
    Fault(
        "Sums of powers of a partial tensor",
        "linalg__powsum|_foreach_powsum",
        is_partial,
        call("linalg__powsum", counting(4), 2),
        "P(sum)",
    ),
    Fault(
        "One tensor for a whole list",
        r"_foreach_\w+\.Tensor(_out)?",
        elements_differ,
        call("_foreach_add_.Tensor", [counting(2), counting(2)], counting()),
        "P(sum) R P(sum)",
    ),
    Fault(
        "Reinterpreting bytes",
        r"view\.dtype",
        is_distributed,
        call("view.dtype", counting(4), torch.int64),
        "P(sum)",
    ),
    Fault(
        "An empty list of dimensions",
        "mean|(nan)?sum|amax|amin|any|all|var|std|logsumexp|linalg_vector_norm|linalg__powsum",
        lambda trial: [] in trial.call.args[1:] and sharded_dims(trial),
        call("logsumexp", counting(4, 2), [], True),
        "S(0)",
        up_to="2.15",
    ),
    Fault(
        "Keeping dimensions in logsumexp",
        "logsumexp",
        lambda trial: trial.call.args[2:] == (True,) and sharded_dims(trial),
        call("logsumexp", counting(2, 4), [0], True),
        "S(1)",
    ),
    Fault(
        "Embedding gradients scaled by frequency",
        "embedding_dense_backward",
        lambda trial: trial.call.args[4] and sharded_dims(trial, 1),
        call("embedding_dense_backward", counting(2, 2), torch.tensor([0, 0]), 2, -1, True),
        "S(0) S(0)",
    ),
    Fault(
        "An index smaller than its tensor",
        r"gather|scatter\w*",
        sizes_differ_along_shards,
        call("gather", counting(4, 2), 1, torch.tensor([[0], [0]])),
        "S(0) S(0)",
    ),
    Fault(
        "Squeezing an empty tensor",
        r"squeeze\w*",
        lambda trial: not trial.tensors[0].numel(),
        call("squeeze", counting(0, 4, 4)),
        "S(2)",
    ),
    Fault(
        "Reshaping uneven nested shards",
        r"view(_copy)?|_unsafe_view|reshape",
        has_uneven_nested_shards,
        call("view", counting(8, 6), [2, 6, 4]),
        "S(0),S(0)",
        "raises",
        (2, 3),
    ),
    Fault(
        "Masks of several dimensions",
        r"_?index_put\w*|index",
        has_wide_mask,
        call("index_put", counting(2, 2), [torch.ones(2, 2, dtype=torch.bool)], counting()),
        "S(1) R R",
        "raises",
    ),
    Fault(
        "Strided shards of a complex tensor",
        "view_as_real",
        is_strided,
        call("view_as_real", counting(1, 12) * 1j),
        "_S(1,2)",
    ),
    Fault(
        "A vocabulary that is sharded twice",
        "embedding",
        shards_a_dimension_twice,
        call("embedding", counting(8, 64), torch.arange(8)),
        "S(0),S(0) R,R",
        "raises",
        (2, 2),
    ),
    Fault(
        "Solvers that broadcast",
        r"\w*solve\w*",
        broadcasts_a_batch,
        call("linalg_solve_triangular", counting(2, 2, 2), counting(2, 1), upper=True),
        "S(0) S(0)",
        "raises",
    ),
    Fault(
        "Cross products that broadcast",
        "linalg_cross",
        sizes_differ_along_shards,
        call("linalg_cross", counting(1, 3), counting(4, 3)),
        "S(0) S(0)",
        "raises",
    ),
    Fault(
        "Tensors given by keyword",
        r"linalg_pinv\.atol_rtol_tensor\w*|_fused_\w+",
        has_misplaced_keyword,
        call("linalg_pinv.atol_rtol_tensor", counting(4, 2, 2), atol=counting(4)),
        "S(0) R",
        "raises",
    ),
    Fault(
        "Pooling an image without a batch",
        r"fractional_max_pool\w+|max_unpool\w+|_?adaptive_\w+_backward",
        pools_one_image,
        call("max_unpool2d", counting(1, 2, 1), torch.tensor([[[0], [3]]]), [2, 2]),
        "S(1) S(1)",
        up_to="2.15",
    ),
    Fault(
        "Size arguments beside out=",
        r"(slice_backward|select_backward|native_group_norm\w*)\.out|_?upsample\w+_backward\.grad_input",
        sharded_dims,
        call("select_backward.out", counting(4), [4, 2], 1, 0, out=counting(4, 2)),
        "S(0) S(0)",
        "raises",
    ),
    EMPTY_SHARD,
    Fault(
        "The gradient of batch norm on an empty shard",
        "native_batch_norm_backward",
        has_empty_shard,
        call(
            "native_batch_norm_backward",
            counting(2, 5),
            counting(2, 5),
            counting(5),
            None,
            None,
            counting(5),
            counting(5),
            True,
            1e-5,
            [True] * 3,
        ),
        "S(1) S(1) S(0) S(0) S(0)",
        "crashes",
        (4,),
    ),
]
