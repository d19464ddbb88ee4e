# Plain non-maximum suppression of footprints, with OpenPCDet's settings for KITTI.
_target_: lidar_sim2real.detection.postprocessing.PlainNms
min_score: 0.1
nms_iou: 0.01
by_class: false # true: a box suppresses only those of its own class
max_candidates: 4096
max_boxes: 500
