# SECOND's on KITTI. The noise is MMDetection3D's, and the rest is OpenPCDet's.
defaults: [pointpillars, _self_]

pasting:
  counts: {car: 20}
  counts_own: true
object_noise:
  deviation_m: [1.0, 1.0, 0.5]
  max_turn_deg: 45.0
