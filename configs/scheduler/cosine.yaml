# Half a cosine, from `learning_rate` to nothing.
_target_: torch.optim.lr_scheduler.CosineAnnealingLR
