# The shipped detector for a sensor on a vehicle.
task: detection
model: sparse_unet
simulation: {site: street, sensor: kitti, labels: kitti}
variants: [{share: 0.45, sensor: random}]
sector_deg: 90
thinning: [0.7, 1.5]
steps: 14000
