model: {method: stemm}
subtasks:
  t2t: {tokens: 32768, label_smoothing: 0.1, source_eos: false}
optim: {lr: 1e-3, warmup: 8000, clip: 10}
max_updates: 100000
patience: 10
