# The same network for frames merged from several sensors, with a second class where labellers hesitate.
backbone: sparse_unet
sensor_at_origin: false
reach_m: 100
kin: [[Car, Van, Truck, Bus], [Bicycle, Motorcycle, Person]]
second_class: true
