model: {method: s2t, size: s, dropout: 0.15}
subtasks:
  s2t:
    seconds: 4000 # 50,000 frames × 8
    max_seconds: 30.02
    specaugment: lb
    label_smoothing: 0.1
optim: {lr: 1e-3, warmup: 10000, clip: 10}
max_updates: 60000
