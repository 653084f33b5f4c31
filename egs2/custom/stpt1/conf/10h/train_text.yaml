base: model.yaml
subtasks:
  t2t: {tokens: 1000, noise: replace, noise_ratio: 0.1}
optim: {lr: 2e-3, warmup: 200}
max_updates: 5000
