# A sparse U-Net over pillars above the ground, and a second stage on each box's points.
backbone: sparse_unet
kin: [[Car, Truck]]
