base: model.yaml
subtasks:
  t2t: {tokens: 800}
optim: {lr: 4e-3, warmup: 100}
max_updates: 700
valid_every: 350
