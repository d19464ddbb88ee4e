# lidar-sim2real train --config-name baselines reference=LABELLED_FRAMES
# The CPU-sized baselines and our own model, on the same simulated data and for about the same time.
defaults:
  - train
  - _self_

out: outputs/baselines
show: [AP_vehicle_iou50, AP_pedestrian_iou50, AP_cyclist_iou50, val/mAP, val/mAP_error, seconds, frames_per_second]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: baseline_pointpillars,baseline_second,baseline_centerpoint,baseline_sparse_unet
