model: {method: s2t, size: s, dropout: 0.15}
subtasks:
  s2t: {seconds: 800, speeds: [0.9, 1.0, 1.1], specaugment: ld, label_smoothing: 0.1}
optim: {lr: 1e-3, warmup: 5000, betas: [0.9, 0.98], weight_decay: 0.01, clip: 10}
max_updates: 50000
average: {of: best}
