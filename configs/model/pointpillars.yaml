# PointPillars with a centre head. 0.2 m pillars out to 51.2 m are the usual 512 × 512.
backbone: pointpillars
widths: [64, 128, 256]
refiner_widths: null
reach_m: 51.2
kin: [[Car, Truck]]
