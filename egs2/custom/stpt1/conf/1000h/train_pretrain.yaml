base: model.yaml
subtasks:
  t2t: {tokens: 8192, noise: replace, noise_ratio: 0.1}
  ssl: {seconds: 1500, max_seconds: 30, time_mask_span: 10}
  s2p: {seconds: 300, time_mask_span: 10}
  s2t: {seconds: 300, time_mask_span: 10}
optim: {lr: 1e-3, warmup: 10000, schedule: linear}
max_updates: 200000
