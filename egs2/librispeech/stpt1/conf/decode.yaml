beam: 10
lm_weight: 0.3 # tune this on the dev sets
