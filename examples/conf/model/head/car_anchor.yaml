_target_: my_detector.head.CarAnchorHead
anchor_m: [3.9, 1.6, 1.56]
