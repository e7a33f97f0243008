"""Prints release_digests.json. usage: digests.py PYTHON...    (one for each release, in order)"""

import json
import sys

from core.meta.generate_schemas import RELEASES
from tests.releases.changes import output_of

DIGEST = "from shardprop.torch._build import source_digest; print(source_digest())"

if __name__ == "__main__":
    digests = [output_of(python, DIGEST).strip() for python in sys.argv[1:]]
    print(json.dumps(dict(zip(digests, RELEASES.values(), strict=True)), indent=1))
