"""torch.compile with dynamic sizes, beside stock DTensor."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.conftest import BUILD, ROOT


def test_models_give_stocks_results_with_no_more_graphs_or_guards(tmp_path):
    cases = ["llama:aot_eager", "transformers:aot_eager", "llama:inductor"]
    environment = os.environ | {
        "PYTHONPATH": f"{BUILD / 'client/python'}{os.pathsep}{ROOT / 'examples'}",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path),
    }
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *loopback, Path(__file__).with_name("compiled.py"), *cases]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    reports = [json.loads(line) for line in finished.stdout.splitlines() if line.startswith("{")]
    assert len(reports) == len(cases)
    for report in reports:
        assert report["graphs"][1] <= report["graphs"][0]
        stock_lengths, lengths = map(set, report["lengths"])
        assert lengths >= stock_lengths and len(stock_lengths) > 20
        assert report["served"]["native"] > 20 and not report["left"]
