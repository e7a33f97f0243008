"""Puts the differential tests' calls through the adapter under `verify`, and prints its stats.

usage: verify_drawn.py SCALE
"""

import contextlib
import json
import logging
import sys
import warnings

from tests.differential.harness import sharded
from tests.differential.harness.check import draw_call
from tests.releases.store_calls import differential_tests


def main(scale):
    import shardprop.torch

    warnings.simplefilter("ignore")
    logging.getLogger("torch._subclasses.fake_tensor").setLevel(logging.CRITICAL)
    shardprop.torch.install(embedded=True, verify=True)
    from shardprop.torch._coverage import result_path
    from shardprop.torch._meshes import forget_meshes

    agreeing = json.loads(result_path().read_bytes())["agreeing"]
    for test in differential_tests():
        for number in range(int(test.counts["sharded"] * scale)):
            # A generator may name an op that this build lacks, and a call may be invalid.
            with contextlib.suppress(Exception):
                # Of the other ops, some crash 2.13's kernels, and some take its DTensor minutes.
                if str(draw_call(test.generator, "sharded", number, 0)[1].op) not in agreeing:
                    continue
                draw, call = draw_call(test.generator, "sharded", number, variants=0.3)
                mesh = sharded.draw_mesh(draw, ndim=draw.choice((1, 1, 2)))
                forget_meshes()
                sharded.decide(sharded.draw_specs(draw, call, mesh), [mesh])
    print(json.dumps(shardprop.torch.stats()))


if __name__ == "__main__":
    main(float(sys.argv[1]))
