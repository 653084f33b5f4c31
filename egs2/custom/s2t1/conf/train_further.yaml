# For --init_model, which supplies `model`.
subtasks:
  s2t: {seconds: 200, speeds: [0.9, 1.0, 1.1], label_smoothing: 0.1}
optim: {lr: 2e-4, warmup: 100, betas: [0.9, 0.98], clip: 5}
max_epochs: 30
patience: 5
average: {count: 3, of: best}
