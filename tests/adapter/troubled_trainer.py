"""The example trainer, where odd ranks have no daemon and the others' is killed after two steps."""

import json
import os
import signal
import sys
from pathlib import Path

import shardprop.torch
import train

rank = int(os.environ["RANK"])
socket = os.environ["SHARDPROP_SOCKET"]
history = []


def troubled_step(*arguments, step=train.train_step):
    if len(history) == 2 and rank == 0:
        os.kill(int(os.environ["DAEMON_PID"]), signal.SIGKILL)
    loss = step(*arguments)
    history.append(shardprop.torch.stats())
    return loss


shardprop.torch.install(socket + ".absent" * (rank % 2), timeout=60)
train.train_step = troubled_step
folder = Path(sys.argv.pop(1))
train.main()
(folder / f"{rank}.json").write_text(json.dumps(history))
