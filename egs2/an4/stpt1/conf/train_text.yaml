base: model.yaml
subtasks:
  t2t: {tokens: 600, noise: bart, noise_ratio: 0.05}
optim: {lr: 4e-3, warmup: 100}
max_updates: 1000
valid_every: 500
