"""Recognising the shipped checkpoints by their weights, under any file name."""

import hashlib
from collections.abc import Iterable

import numpy as np

from lidar_sim2real.guard.provenance import Provenance

# Of every release: copies of an earlier one's checkpoints are still not their user's own work.
SHIPPED_WEIGHTS = {
    "2ded8c1e504cbc90": "flow",
    "c46fc82a426b9c5f": "lumpi",
    "f8965a3b43b3fb12": "street",
    "b950e4a4ce8a964e": "street",
    "c39c953f27441775": "street",
    "9bb42640b1b9086b": "lumpi",
}


def fingerprint(weights: Iterable[np.ndarray]) -> str:
    """Of the matrices in half precision, as they are stored, whatever their names and order."""
    matrices = (weight.astype("<f2", copy=False) for weight in weights if weight.ndim > 1)
    digests = sorted(hashlib.sha256(matrix.tobytes()).digest() for matrix in matrices)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def marked(provenance: Provenance, weights: Iterable[np.ndarray]) -> Provenance:
    """`provenance`, naming the shipped checkpoint that has these weights, if one does."""
    name = SHIPPED_WEIGHTS.get(fingerprint(weights))
    return provenance.including(Provenance(shipped_checkpoints=[name])) if name else provenance
