# A small U-Net that chooses, for each pixel, among the flows that geometry offers.
network: selector
widths: [48, 64, 96, 128]
