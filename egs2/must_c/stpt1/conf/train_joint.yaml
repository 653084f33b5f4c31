# 128 of the authors' batches (600,000 samples or 2,048 phonemes), shared 1 : 7 : 0.5 : 0.5.
model: {method: stpt, sharing: pse, head_projection: true}
subtasks:
  t2t: {tokens: 29127}
  ssl: {seconds: 3733, max_seconds: 37.5}
  s2p: {seconds: 267}
  s2t: {seconds: 267}
optim: {lr: 1e-3, warmup: 10000, schedule: linear, weight_decay: 0.01}
max_updates: 800000
valid_every: 5000
