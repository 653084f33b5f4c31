base: ../train_mt.yaml
model: {dropout: 0.1}
valid_every: 600
