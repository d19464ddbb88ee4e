"""Which scenery stands where, as weights on the catalogue's names."""

Weights = dict[str, float]

# fmt: off
FURNITURE: Weights = {
    "pole": 5, "sign": 4.5, "short_sign": 2.5, "bollard": 2.5, "litter_bin": 1.5, "wheelie_bin": 1, "cabinet": 2,
    "box_on_post": 1.5, "hydrant": 0.8, "pillar": 1, "advertising_board": 1.5, "road_marker": 0.6, "tree": 3,
    "bush": 1.5, "topiary": 1, "conifer": 0.6, "sapling": 1.2, "tall_grass": 0.5, "planter": 1, "parked_bicycle": 1.5,
    "parked_motorcycle": 1, "parked_kick_scooter": 0.3, "bench": 0.8, "barrier": 0.7, "oddment": 2.5,
}
VERGE: Weights = {
    "pole": 1, "sign": 3, "short_sign": 1.2, "bollard": 3, "tree": 2, "bush": 4, "tall_grass": 5, "cabinet": 0.4,
    "box_on_post": 0.4, "oddment": 1, "sapling": 2,
}
GARDEN: Weights = {
    "bush": 6, "conifer": 2, "tree": 2, "tall_grass": 1, "topiary": 1.5, "wheelie_bin": 1, "pillar": 0.4, "oddment": 2,
    "cabinet": 0.6, "sapling": 2,
}
PARK: Weights = {**GARDEN, "tree": 6, "sign": 1, "bench": 0.7, "mound": 0.5}
WOOD: Weights = {"tree": 5, "bush": 7, "conifer": 1, "tall_grass": 4, "mound": 0.5, "sapling": 2}
YARD: Weights = {
    "container": 3, "oddment": 5, "mound": 1, "barrier": 2, "shelter": 1, "cabinet": 1, "sign": 1, "road_marker": 1,
    "bush": 1,
}
CORNER: Weights = {"pole": 4, "sign": 2, "short_sign": 1.5, "cabinet": 1, "box_on_post": 0.7, "tree": 1}
ISLAND: Weights = {"pole": 1, "sign": 1.5, "short_sign": 1.5, "bollard": 1, "topiary": 0.5}
SHOP_FRONT: Weights = {
    "advertising_board": 4, "topiary": 1.5, "planter": 1, "cafe_table": 1, "parked_bicycle": 1, "parked_motorcycle": 1,
    "oddment": 1,
}
SQUARE: Weights = {**FURNITURE, "cafe_table": 3, "shelter": 1.5, "bench": 2, "pillar": 2, "advertising_board": 3}
CYCLE_ROWS: tuple[Weights, ...] = (
    {"parked_bicycle": 3, "bicycle_stand": 1},
    {"parked_motorcycle": 1},
    {"parked_motorcycle": 3, "parked_bicycle": 2, "parked_kick_scooter": 0.5},
)
# What lines a kerb: its name, its spacing and its depth behind the kerb in metres, and whether all are alike.
KERB_ROWS = (
    ("bollard", 1.8, 0.4, True), ("tree", 8, 1, False), ("tree", 11, 1, False), ("bush", 3, 1, False),
    ("box_on_post", 6, 0.5, True), ("topiary", 4, 0.8, False),
)
# fmt: on
