# The network of Vaquero et al. 2018, which regresses flow from the two grids.
network: paper
widths: [32, 64, 96, 128, 192]
block_width: 64
