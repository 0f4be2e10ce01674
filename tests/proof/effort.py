"""How long the searches run. `PROOF_SCALE=50` makes each fifty times as long, and `PROOF_SEED` takes it elsewhere."""

import os

from hypothesis import seed, settings

SCALE = float(os.environ.get("PROOF_SCALE", "1"))
SEED = int(os.environ.get("PROOF_SEED", "1"))


def examples(count, **options):
    return lambda test: seed(SEED)(settings(max_examples=round(count * SCALE), **options)(test))
