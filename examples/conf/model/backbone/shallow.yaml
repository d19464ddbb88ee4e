_target_: my_detector.backbone.ShallowBackbone
width: 64
blocks: 2
