"""What each surface does to a laser pulse."""

from enum import IntEnum

import numpy as np


class Material(IntEnum):
    """Twins store these numbers: add to the end, and never renumber."""

    ASPHALT = 0
    PAVING = 1
    LAWN = 2
    WALL = 3
    METAL = 4
    PAINT = 5
    GLASS = 6
    RUBBER = 7
    CLOTH = 8
    DARK_CLOTH = 9
    SKIN = 10
    HEDGE = 11
    FOLIAGE = 12
    TWIGS = 13
    WIRE = 14
    RAILING = 15
    SPOKES = 16
    REFLECTOR = 17
    WOOD = 18
    MEADOW = 19
    LACQUER = 20  # a polished panel, which mirrors a slanting pulse away


# transmission: the share of rays that pass. scatter: mean penetration in metres.
# gloss: the exponent on the cosine of incidence. tinted: whether each actor's own shade applies.
_TABLE = {
    #                    transmission, reflectivity, scatter, gloss, tinted
    Material.ASPHALT:    (0.00, 0.12, 0.00, 0.55, 0),
    Material.PAVING:     (0.00, 0.25, 0.00, 0.50, 0),
    Material.LAWN:       (0.00, 0.35, 0.15, 0.25, 0),
    Material.WALL:       (0.00, 0.35, 0.00, 0.60, 0),
    Material.METAL:      (0.00, 0.25, 0.00, 0.80, 0),
    Material.PAINT:      (0.00, 0.40, 0.00, 1.30, 1),
    Material.GLASS:      (0.80, 0.01, 0.00, 2.00, 0),
    Material.RUBBER:     (0.00, 0.05, 0.01, 0.50, 0),
    Material.CLOTH:      (0.00, 0.35, 0.01, 0.50, 1),
    Material.DARK_CLOTH: (0.00, 0.15, 0.01, 0.50, 1),
    Material.SKIN:       (0.00, 0.25, 0.00, 0.50, 0),
    Material.HEDGE:      (0.06, 0.35, 0.09, 0.10, 0),
    Material.FOLIAGE:    (0.45, 0.35, 0.25, 0.10, 0),
    Material.TWIGS:      (0.80, 0.25, 0.30, 0.10, 0),
    Material.WIRE:       (0.80, 0.15, 0.00, 0.30, 0),
    Material.RAILING:    (0.45, 0.25, 0.01, 0.30, 0),
    Material.SPOKES:     (0.82, 0.15, 0.01, 0.30, 0),
    Material.REFLECTOR:  (0.00, 0.99, 0.00, 0.10, 0),
    Material.WOOD:       (0.00, 0.30, 0.01, 0.50, 0),
    Material.MEADOW:     (0.00, 0.35, 0.60, 0.10, 0),
    Material.LACQUER:    (0.00, 0.02, 0.00, 3.00, 1),
}  # fmt: skip
TRANSMISSION, REFLECTIVITY, SCATTER_M, GLOSS, TINTED = np.array([_TABLE[m] for m in Material], np.float32).T.copy()
