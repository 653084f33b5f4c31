model: {method: s2t, size: s, tie_embeddings: true}
subtasks:
  s2t:
    seconds: 3200 # 40,000 frames × 8
    max_seconds: 60
    specaugment: ld
    label_smoothing: 0.1
optim: {lr: 2e-3, warmup: 10000, clip: 10}
max_updates: 300000
