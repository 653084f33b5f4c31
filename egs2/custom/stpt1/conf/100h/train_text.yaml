base: model.yaml
subtasks:
  t2t: {tokens: 16384, noise: replace, noise_ratio: 0.1}
optim: {lr: 7e-4, warmup: 4000}
max_updates: 50000
patience: 10
