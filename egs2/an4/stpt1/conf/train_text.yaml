base: model.yaml
subtasks:
  t2t: {tokens: 600, noise: replace, noise_ratio: 0.1}
optim: {lr: 4e-3, warmup: 100}
max_updates: 1500
valid_every: 500
