# The street detector, trained for a few minutes.
task: detection
model: sparse_unet
simulation: {site: street, sensor: kitti, labels: kitti}
variants: [{share: 0.3, sensor: random}]
sector_deg: 90
thinning: [0.7, 1.5]
steps: 1200
