"""Four threads as the ranks of a real process group, which run one case at a time."""

import contextlib
import queue
import threading

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.experimental import implicit_replication
from torch.testing._internal.distributed import multi_threaded_pg

WORLD = 4
SHAPES = ((4,), (2, 2))
STRAGGLER_SECONDS = 5


def draw_placements(draw, tensor, shape, previous):
    """Tensors often agree, as they do in models. Sizes of 5 or less leave shards empty."""

    def one(before):
        if (
            before
            and getattr(before, "dim", -1) < tensor.ndim
            and not before.is_partial()
            and draw.random() < 0.5
        ):
            return before
        roll = draw.random()
        if roll < 0.6 and tensor.ndim:
            return Shard(draw.randrange(tensor.ndim))
        # A 0-d tensor is often read with .item(), which takes no notice of a pending reduction.
        return (
            Partial(reduction)
            if roll > 0.8 and tensor.is_floating_point() and tensor.ndim
            else Replicate()
        )

    reduction = draw.choice(("sum", "sum", "sum", "avg", *("max",) * (not tensor.requires_grad)))
    return [one(before) for before in previous or [None] * len(shape)]


def part_of(whole, reduction, rank, ranks):
    """Unequal parts that reduce to `whole` without rounding."""
    is_mine = (torch.arange(whole.numel()).view(whole.shape) + rank) % ranks
    if reduction == "max":
        return torch.where(is_mine == 0, whole, whole - 3)
    factors = torch.where(is_mine == 0, 2.0, torch.where(is_mine == 1, -1.0, 0.0))
    return torch.where(
        whole.isfinite(), whole * factors * (ranks if reduction == "avg" else 1), whole
    )


def placed(whole, mesh, placements):
    shards = [p if p.is_shard() else Replicate() for p in placements]
    dense = whole.detach().clone(memory_format=torch.contiguous_format)
    local = distribute_tensor(dense, mesh, shards, src_data_rank=None).to_local()
    for axis, p in enumerate(placements):
        if p.is_partial():
            local = part_of(local, p.reduce_op, mesh.get_local_rank(axis), mesh.size(axis))
    layout = {"shape": dense.shape, "stride": dense.stride()}
    tensor = DTensor.from_local(local.contiguous(), mesh, placements, **layout)
    return tensor.requires_grad_(whole.requires_grad)


def whole_of(result):
    return result.detach().full_tensor() if isinstance(result, DTensor) else result


def difference(want, got, narrowest):
    """None if they agree as well as numbers of `narrowest` bytes allow."""
    if not torch.is_tensor(want):
        return None if got == want or (got != got and want != want) else f"{got}, not {want}"
    if not torch.is_tensor(got) or (got.shape, got.dtype) != (want.shape, want.dtype):
        shown = f"{got.dtype} {got.shape}" if torch.is_tensor(got) else got
        return f"{shown}, not {want.dtype} {want.shape}"
    tolerance = {2: 0.1, 4: 1e-3}.get(min(want.real.itemsize, narrowest), 1e-5) * (
        want.is_floating_point() or want.is_complex()
    )
    want, got = (t.detach().to(torch.complex128) for t in (want, got))
    scale = want.abs().nan_to_num(0, 0, 0).max().item() if want.numel() else 0
    # Infinite parts of both signs sum to NaN.
    is_close = torch.isclose(got, want, 0, tolerance * max(scale, 1)) | ~(
        want.isfinite() | got.isfinite()
    )
    return None if is_close.all() else f"{got.real[~is_close][:3]}, not {want.real[~is_close][:3]}"


class ReduceScatter:
    """PyTorch's own for threads takes only sums and averages."""

    def __init__(self, op):
        self._all_reduce = multi_threaded_pg.AllReduce(op)

    def work(self, data):
        for rank, ((target,), _) in enumerate(data):
            parts = [[sources[rank].clone()] for _, (sources,) in data]
            self._all_reduce.work(parts)
            target.detach().copy_(parts[0][0])


class Ranks:
    def __init__(self, implicit_replication=True):
        self._replicates = implicit_replication
        multi_threaded_pg.ReduceScatter = ReduceScatter
        torch._C._distributed_c10d._set_thread_isolation_mode(True)
        multi_threaded_pg._install_threaded_pg()
        store = dist.HashStore()
        self._jobs, self._answers = [queue.Queue() for _ in range(WORLD)], queue.Queue()
        for rank in range(WORLD):
            threading.Thread(target=self._serve, args=(rank, store), daemon=True).start()

    def _serve(self, rank, store):
        torch.set_num_threads(1)
        dist.init_process_group("threaded", rank=rank, world_size=WORLD, store=store)
        meshes = {shape: dist.init_device_mesh("cpu", shape) for shape in SHAPES}
        with implicit_replication() if self._replicates else contextlib.nullcontext():
            while job := self._jobs[rank].get():
                try:
                    self._answers.put((rank, job(rank, meshes)))
                except Exception as error:
                    self._answers.put((rank, error))

    def each(self, job):
        """What job(rank, meshes) returns or raises on each rank. Those that wait for ever after
        another has ended are left out, and then the ranks are of no more use."""
        for jobs in self._jobs:
            jobs.put(job)
        answers = dict([self._answers.get()])
        try:
            while len(answers) < WORLD:
                answers.update([self._answers.get(timeout=STRAGGLER_SECONDS)])
        except queue.Empty:
            pass
        return answers
