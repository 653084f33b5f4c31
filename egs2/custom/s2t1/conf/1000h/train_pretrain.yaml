model: {method: s2t, size: m}
subtasks:
  s2t: {seconds: 3200, specaugment: ld, label_smoothing: 0.1}
optim: {lr: 1e-3, warmup: 10000, clip: 10}
max_updates: 100000
