# One device. Any argument of Lightning's Trainer may stand here.
devices: 1
