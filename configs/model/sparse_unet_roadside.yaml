# The same network for frames merged from several sensors, with a second class where labellers hesitate.
defaults: [sparse_unet, _self_]

sensor_at_origin: false
reach_m: 100
second_stage:
  min_repeat_quality: 0.02
post_processing:
  faint_quality: 0.0 # in a crowd, even faint proposals add a little AP
  confusable_classes: [[Car, SmallVan, Van, Truck, Bus], [Bicycle, Motorcycle, Person]]
  multi_label: true
