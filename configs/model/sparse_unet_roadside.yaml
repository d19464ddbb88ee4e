# The same network for frames merged from several sensors, with a second class where labellers hesitate.
defaults: [sparse_unet, _self_]

sensor_at_origin: false
reach_m: 100
post_processing:
  confusable_classes: [[Car, Van, Truck, Bus], [Bicycle, Motorcycle, Person]]
  multi_label: true
