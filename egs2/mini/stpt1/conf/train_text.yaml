base: model.yaml
subtasks:
  t2t: {tokens: 800}
optim: {lr: 4e-3, warmup: 100}
max_updates: 600
valid_every: 300
