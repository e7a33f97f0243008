"""Calls for which DTensor's own choice is untrue, one for each row of docs/dtensor-faults.md that
the C rules correct."""

from dataclasses import dataclass

import torch

from tests.differential.harness import Call, call


@dataclass
class Fault:
    title: str
    example: Call
    placements: str  # of the example's tensors
    effect: str = "is wrong"  # in stock DTensor; or "raises" or "crashes"
    mesh: tuple = (2,)
    up_to: str = ""  # the last release that gets the example wrong
    is_refused: bool = False  # the C rules find no true choice


def counting(*size):
    return torch.arange(torch.Size(size).numel(), dtype=torch.float64).view(size) + 1.5


MASK = torch.ones(2, 2, dtype=torch.bool)
CHANNELS = counting(2, 5), counting(2, 5), counting(5), None, None, counting(5), counting(5)
FAULTS = [
    Fault("Filling a partial tensor", call("fill_.Scalar", counting(2), 2), "P(sum)"),
    Fault("Casting parts", call("sum", counting(64), dtype=torch.int64), "P(sum)"),
    Fault("Powers and norms of a partial tensor", call("linalg__powsum", counting(4), 2), "P(sum)"),
    Fault(
        "Powers and norms of a partial tensor",
        call("linalg_vector_norm", -counting(9), -torch.inf),
        "P(min)",
        up_to="2.15",
    ),
    Fault(
        "Norms in half precision",
        call("linalg_vector_norm", counting(90).half()),
        "S(0)",
        up_to="2.15",
    ),
    Fault("Maxima through ops that reorder them", call("threshold", counting(4), 2, 9), "P(max)"),
    Fault("Means of uneven shards", call("mse_loss", counting(3), -counting(3)), "S(0) S(0)"),
    Fault(
        "The gradient of a mean loss",
        call("mse_loss_backward", counting(), counting(4), -counting(4), 1),
        "R S(0) S(0)",
    ),
    Fault("Histograms without a range", call("histc", counting(8) ** 3, 3, 1, 1), "S(0)"),
    Fault(
        "One tensor for a whole list",
        call("_foreach_add_.Tensor", [counting(2), counting(2)], counting()),
        "P(sum) R P(sum)",
        is_refused=True,
    ),
    Fault("Reinterpreting bytes", call("view.dtype", counting(4), torch.int64), "P(sum)"),
    Fault(
        "An empty list of dimensions",
        call("logsumexp", counting(4, 2), [], True),
        "S(0)",
        up_to="2.15",
    ),
    Fault("Keeping dimensions in logsumexp", call("logsumexp", counting(2, 4), [0], True), "S(1)"),
    Fault(
        "Embedding gradients scaled by frequency",
        call("embedding_dense_backward", counting(2, 2), torch.tensor([0, 0]), 2, -1, True),
        "S(0) S(0)",
    ),
    Fault(
        "An index smaller than its tensor",
        call("gather", counting(4, 2), 1, torch.tensor([[0], [0]])),
        "S(0) S(0)",
    ),
    Fault("Squeezing an empty tensor", call("squeeze", counting(0, 4, 4)), "S(2)"),
    Fault(
        "Reshaping uneven nested shards",
        call("view", counting(8, 6), [2, 6, 4]),
        "S(0),S(0)",
        "raises",
        (2, 3),
    ),
    Fault(
        "Masks of several dimensions",
        call("index_put", counting(2, 2), [MASK], counting()),
        "S(1) R R",
        "raises",
    ),
    Fault(
        "Strided shards of a complex tensor", call("view_as_real", counting(1, 12) * 1j), "_S(1,2)"
    ),
    Fault(
        "A vocabulary that is sharded twice",
        call("embedding", counting(8, 64), torch.arange(8)),
        "S(0),S(0) R,R",
        "raises",
        (2, 2),
    ),
    Fault(
        "Batches that broadcast",
        call("linalg_solve_triangular", counting(2, 2, 2), counting(2, 1), upper=True),
        "S(0) S(0)",
        "raises",
    ),
    Fault(
        "Batches that broadcast",
        call("linalg_cross", counting(1, 3), counting(4, 3)),
        "S(0) S(0)",
        "raises",
    ),
    Fault(
        "Tensors given by keyword",
        call("linalg_pinv.atol_rtol_tensor", counting(4, 2, 2), atol=counting(4)),
        "S(0) R",
        "raises",
    ),
    Fault(
        "Pooling an image without a batch",
        call("max_unpool2d", counting(1, 2, 1), torch.tensor([[[0], [3]]]), [2, 2]),
        "S(1) S(1)",
        up_to="2.15",
    ),
    Fault(
        "Size arguments beside out=",
        call("select_backward.out", counting(4), [4, 2], 1, 0, out=counting(4, 2)),
        "S(0) S(0)",
        "raises",
    ),
    Fault("Kernels that refuse an empty shard", call("max", counting(1)), "S(0)", "raises"),
    Fault(
        "Kernels that refuse an empty shard",
        call("native_batch_norm_backward", *CHANNELS, True, 1e-5, [True] * 3),
        "S(1) S(1) S(0) S(0) S(0)",
        "crashes",
        (4,),
    ),
]
