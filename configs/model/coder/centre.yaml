# CenterPoint's: the offset from a site, z, log sizes, and the heading's cosine and sine.
_target_: lidar_sim2real.detection.heat_maps.CentreCoder
