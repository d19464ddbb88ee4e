# Stochastic gradient descent with momentum. Its weight decay is an L2 penalty, so set a far smaller one, such as 1e-4.
_target_: torch.optim.SGD
momentum: 0.9
