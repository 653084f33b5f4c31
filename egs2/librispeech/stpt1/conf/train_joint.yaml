# 96 of the authors' batches (750,000 samples or 3,072 phonemes), shared 1 : 7 : 0.5 : 0.5.
model: {method: stpt, sharing: fse}
subtasks:
  t2t: {tokens: 32768, noise: bart}
  ssl: {seconds: 3500, max_seconds: 46.875}
  s2p: {seconds: 250}
  s2t: {seconds: 250}
optim: {lr: 1e-3, warmup: 10000, schedule: linear, weight_decay: 0.01}
max_updates: 800000
valid_every: 5000
