# SECOND's residuals from an anchor, and two direction bins whose border lies at this heading.
_target_: lidar_sim2real.detection.anchors.AnchorCoder
direction_offset_deg: 45.0
