# The street detector, fine-tuned to the Apollo contest's sensor and to its labels, which hug the visible points.
task: detection
model: sparse_unet
start_from: street
simulation: {site: street, sensor: apollo, labels: apollo}
sector_deg: 90
thinning: [0.7, 1.5]
learning_rate: 0.002
steps: 2000
