# Non-maximum suppression in which the boxes that agree with a kept one vote on its geometry.
_target_: lidar_sim2real.detection.postprocessing.BoxVoting
min_proposal_logit: -3.0
max_boxes: 400
faint_quality: 0.0
max_with_faint: 100 # fainter proposals are taken only up to this many in all
faint_share: 0.0 # of the proposals in training, which are drawn from beyond a frame's best
votes_per_box: 40
proposal_nms_iou: 0.3
nms_iou: 0.12
vote_iou: 0.5
max_vote_turn: 0.6 # radians
ego_radius_m: 1.5
confusable_classes: [] # groups of classes whose probabilities are added up
multi_label: false # true: a box is given under each plausible class of its group instead
min_class_probability: 0.05
min_score: 0.005
score_curve: [[0, 0], [1, 1]] # from a box's quality to its score
