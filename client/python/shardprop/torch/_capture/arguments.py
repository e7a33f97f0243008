"""The arguments of `capture`, checked and in one form."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from shardprop.torch._capture import placing
from shardprop.torch._capture.patterns import is_inside, matching_any

OPTIMIZERS = ("adamw", "adam", "sgd")


@dataclass
class Arguments:
    model: nn.Module
    inputs: Any
    mesh: Any
    placements: Any
    module_outputs: Any
    device: str
    backward: bool
    tp_plan: Any
    fully_shard: Any
    checkpoint: Any
    optimizer: Any
    selective: bool
    mp_policy: Any
    reshard_after_forward: bool | None
    loss: str | None
    loss_parallel: bool

    def __post_init__(self) -> None:
        self.placements = placing.texts_by_pattern(self.placements)
        self.module_outputs = placing.texts_by_pattern(self.module_outputs)
        ndim = max(map(len, self.placements.values()), default=1)
        self.mesh = placing.mesh_fields(self.mesh or [1] * ndim, self.device)
        self.ndim, names = len(self.mesh["shape"]), self.mesh.get("names", [])
        self.tp_dim = names.index("tp") if "tp" in names else None
        for name in ("fully_shard", "checkpoint"):
            if isinstance(getattr(self, name), str):
                setattr(self, name, [getattr(self, name)])
        if self.optimizer is not None:
            self.optimizer = str(getattr(self.optimizer, "__name__", self.optimizer)).lower()
        self.param_dtype = self.mp_policy and self.mp_policy.param_dtype

        # With these, each rank runs its own samples, and no tensor is a DTensor along the others.
        self.is_local = self.tp_plan is not None or self.fully_shard is not None
        self.data_dims = [m for m in range(self.ndim) if self.is_local and m != self.tp_dim]
        self.is_step = self.is_local or self.checkpoint is not None or self.optimizer is not None
        self._check()
        self._find_modules()

    def _check(self) -> None:
        is_fsdp, tunes_fsdp = self.fully_shard is not None, self.reshard_after_forward is not None
        for is_wrong, why in (
            (self.optimizer not in (None, *OPTIMIZERS), f"optimizer must be one of {OPTIMIZERS}"),
            (self.loss not in (None, "cross_entropy"), 'loss must be "cross_entropy" or None'),
            (self.tp_plan and self.tp_dim is None, 'tp_plan needs a mesh dimension named "tp"'),
            (self.loss_parallel and not self.tp_plan, "loss_parallel needs a tp_plan"),
            (self.selective and not self.checkpoint, "selective needs modules in checkpoint"),
            (not is_fsdp and self.mp_policy, "mp_policy needs fully_shard"),
            (not is_fsdp and tunes_fsdp, "reshard_after_forward needs fully_shard"),
            (
                tunes_fsdp and type(self.reshard_after_forward) is not bool,
                "reshard_after_forward must be True, False or None",
            ),
            (len(self.data_dims) > 2, 'a mesh may have two dimensions besides "tp"'),
        ):
            if is_wrong:
                raise ValueError(why)

    def _find_modules(self) -> None:
        self.modules = dict(self.model.named_modules())
        paths = list(self.modules)
        inner_units = [path for path in matching_any(self.fully_shard or (), paths) if path]
        self.units = [] if self.fully_shard is None else ["", *inner_units]
        # Without `checkpoint`, the units are what `shardprop plan` tries to recompute.
        named = matching_any(self.checkpoint, paths) if self.checkpoint else inner_units
        self.checkpointed = [p for p in named if not any(is_inside(p, other) for other in named)]
