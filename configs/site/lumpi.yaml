# Large signalled intersections, of the kind that LUMPI watches. No layout is taken from real points.
default_sensor: lumpi
default_labels: lumpi
bounds_m: [-40, -40, -5, 40, 40, 5]
frames_per_scene: 5
side_roads: [1, 0.9]
road_length_m: 65
lanes: [2, 3]
pavement_m: [3, 8]
parking: 0.15
hills: 0.6
clutter: 1.2
vehicles_per_km: [20, 65]
riders_per_km: [8, 30]
people_per_km: [15, 80]
mix: {car: 66, small_van: 9, van: 9, truck: 11, bus: 4, bicycle: 70, motorcycle: 30, person: 1}
