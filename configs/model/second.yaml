# SECOND's sparse 3D encoder and dense 2D network, with a centre head.
backbone: second
cell_m: 0.1
widths: [16, 32, 64]
refiner_widths: null
reach_m: 51.2
kin: [[Car, Truck]]
