model: {method: stpt}
subtasks:
  t2t: {tokens: 16384}
optim: {lr: 1e-2, warmup: 10000, schedule: linear, weight_decay: 0.01}
max_updates: 400000
valid_every: 5000
