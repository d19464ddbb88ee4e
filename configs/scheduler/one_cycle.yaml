# The one-cycle schedule, which peaks at `learning_rate`.
_target_: torch.optim.lr_scheduler.OneCycleLR
pct_start: 0.4
div_factor: 10
