# The same losses with hard targets for the quality, as a centre head has.
defaults: [quality_focal, _self_]

quality_offset: 1.0
quality_slope: 0.0
