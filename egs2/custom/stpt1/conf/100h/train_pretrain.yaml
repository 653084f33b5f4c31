base: model.yaml
subtasks:
  t2t: {tokens: 8192, noise: replace, noise_ratio: 0.1}
  ssl: {seconds: 400, max_seconds: 30, time_mask_span: 5}
  s2p: {seconds: 200, time_mask_span: 5}
  s2t: {seconds: 200, time_mask_span: 5}
optim: {lr: 1e-3, warmup: 10000, schedule: linear}
max_updates: 80000
