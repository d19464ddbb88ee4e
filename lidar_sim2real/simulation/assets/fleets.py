"""How common each shape of a kind is, in the regions that a site can name."""

from lidar_sim2real.kinds import Kind

# Rough weights within each kind, in Europe, America and Asia. They are estimates, and no census.
FLEETS: dict[Kind, dict[str, tuple[float, float, float]]] = {
    "car": {
        "microcar": (1.5, 0.2, 2),
        "kei_car": (0.3, 0, 6),
        "city_car": (8, 1, 5),
        "supermini": (19, 3, 8),
        "hatchback": (21, 8, 10),
        "liftback": (4, 7, 4),
        "saloon": (9, 19, 29),
        "large_saloon": (2, 10, 7),
        "coupe": (3, 4, 1),
        "estate": (14, 2, 1),
        "compact_mpv": (6, 2, 4),
        "crossover": (10, 9, 11),
        "suv": (5.5, 18, 10),
        "off_roader": (0.7, 2, 1),
        "large_suv": (0.1, 5, 0.5),
        "pickup": (0.5, 4, 1.5),
        "large_pickup": (0, 7, 0),
    },
    "small_van": {"microvan": (0.3, 0, 5), "car_based_van": (7, 2, 1), "people_carrier": (3, 8, 4)},
    "van": {
        "cab_over_van": (0.3, 0, 5),
        "medium_van": (5.5, 2, 3),
        "american_van": (0, 4, 0),
        "high_van": (4.5, 4, 2),
    },
    "truck": {
        "mini_truck": (0.4, 0, 3),
        "light_truck": (1.3, 2, 3.5),
        "chassis_van": (2.2, 2.5, 0.3),
        "rigid_lorry": (4, 0.8, 2.3),
        "bonneted_lorry": (0, 3, 0.2),
        "tractor_unit": (0.2, 0.1, 0.1),
        "semi": (2, 0, 0.8),
        "bonneted_semi": (0, 1.4, 0),
    },
    "bus": {
        "minibus": (0.7, 1.5, 2),
        "city_bus": (1.5, 1, 4),
        "standard_bus": (4, 4, 2),
        "articulated_bus": (1.5, 0.7, 0.3),
        "coach": (1.5, 1, 1.5),
        "double_decker": (0.5, 0.1, 0.4),
        "school_bus": (0, 2, 0.1),
    },
    "person": {"walker": (64, 64, 64), "bystander": (27, 27, 27), "stooper": (4, 4, 4), "sitter": (5, 5, 5)},
    "bicycle": {"cyclist": (91, 90, 96), "cargo_cyclist": (4, 2, 1), "kick_scooter_rider": (5, 8, 3)},
    "motorcycle": {
        "scooter_rider": (5, 2.5, 6.5),
        "motorcyclist": (5, 7.5, 1.2),
        "cargo_tricycle": (0.2, 0, 1.7),
        "auto_rickshaw": (0.05, 0, 0.6),
    },
}
STATIONARY = ("stooper", "sitter")  # never on the move
