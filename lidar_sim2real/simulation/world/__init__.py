"""Where things are: roads, roadsides, and the road users that stand and move on them."""
