import json
import os
from contextlib import nullcontext
from pathlib import Path

import pytest

from setline import VerificationError, verify

VECTORS = json.loads(Path(os.environ["SIGNATURE_VECTORS"]).read_bytes())
ERRORS = {"invalid": VerificationError, "misuse": ValueError}


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_vector(vector):
    options = {name: vector[name] for name in ("now", "brand", "tolerance") if name in vector}
    bodies = [bytes.fromhex(vector["bodyHex"])] if "bodyHex" in vector else [vector["body"], vector["body"].encode()]
    for body in bodies:
        with nullcontext() if vector["outcome"] == "valid" else pytest.raises(ERRORS[vector["outcome"]]):
            verify(body, vector["headers"], vector["secrets"], **options)
