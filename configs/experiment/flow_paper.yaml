# The paper's network as a baseline: the same pairs as `flow`, for as long as `flow` takes on a CPU.
task: flow
model: flow_paper
steps: 420
batch_size: 1
learning_rate: 0.001
