# The shipped flow network.
task: flow
model: flow
steps: 4200
