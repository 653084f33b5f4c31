base: model.yaml
subtasks:
  t2t: {tokens: 1200, label_smoothing: 0.1, noise: replace, noise_ratio: 0.1}
optim: {lr: 3e-3, muon_lr: 6e-3, warmup: 200}
max_updates: 1200
