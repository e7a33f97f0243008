#!/bin/bash
# In the environment that has PyTorch and shardprop: sbatch train.sbatch SCRIPT [ARGUMENT...]
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
# A core for each rank and one for the daemon. Of the memory, up to 4G is the daemon's.
#SBATCH --cpus-per-task=5
#SBATCH --mem=16G
#SBATCH --time=01:00:00
set -euo pipefail

# This script runs on the first node. Jobs that share it must not share a port.
rendezvous=$(hostname):$((20000 + SLURM_JOB_ID % 10000))

# On each node, `shardprop run` starts a daemon for the job's ranks, and stops it after them.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    shardprop run --summary -- \
    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node=$((SLURM_CPUS_PER_TASK - 1)) \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$rendezvous" \
    "${@:?name the training script}"
