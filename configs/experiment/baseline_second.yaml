# The quick experiment's data and time on two cores, spent on SECOND.
task: detection
model: second
simulation: {site: street, sensor: kitti, labels: kitti}
variants: [{share: 0.3, sensor: random}]
sector_deg: 90
thinning: [0.7, 1.5]
batch_size: 2
steps: 500
trainer: {workers: 0}  # these networks need every core, and little data
