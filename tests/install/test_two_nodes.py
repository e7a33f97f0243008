"""Two torchrun nodes of two ranks on loopback, each with its own daemon."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.daemon.wire import stats


@contextlib.contextmanager
def node(build, daemon, index, port, reports):
    run = [build / "shardprop", "run", "--socket", daemon.socket, "--"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    place = [f"--node-rank={index}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*run, *torchrun, *place, Path(__file__).with_name("node_trainer.py"), reports]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_each_daemon_answers_its_own_nodes_ranks(build, start_daemon, tmp_path):
    daemons = [start_daemon("--fallback", "off") for _ in range(2)]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        node(build, daemons[0], 0, port, tmp_path) as first,
        node(build, daemons[1], 1, port, tmp_path) as second,
    ):
        assert (first.wait(600), second.wait(600)) == (0, 0)

    for index, daemon in enumerate(daemons):
        ranks = [json.loads(file.read_text()) for file in tmp_path.glob(f"node{index}-*.json")]
        assert len(ranks) == 2
        for rank in ranks:
            assert rank["served"]["native"] >= 10 and not rank["embedded"] and not rank["left"]
        assert stats(daemon)["answers"]["native"] == sum(rank["served"]["native"] for rank in ranks)
