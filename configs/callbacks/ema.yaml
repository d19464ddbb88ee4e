# An exponential moving average of the weights, which is what is validated and saved.
ema:
  _target_: pytorch_lightning.callbacks.EMAWeightAveraging
  decay: 0.99
