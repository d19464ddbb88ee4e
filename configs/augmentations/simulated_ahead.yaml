# PointPillars', for a short training on simulated frames. The simulator varies the objects' poses already.
defaults: [pointpillars, _self_]

pasting:
  counts: {car: 15, truck: 1, person: 4, bicycle: 4}
  margin_m: 0.15 # simulated objects may be larger than their labels
object_noise: null
rotation:
  max_deg: 15.0
