# The same head on a dense grid, where far fewer of the sites are positives.
defaults: [anchor_free, _self_]

prior_logit: -4.0
