base: ../train_joint.yaml
model: {dropout: 0.1}
subtasks:
  ssl: {seconds: 5}
  s2p: {seconds: 10}
  s2t: {seconds: 14}
optim: {warmup: 80}
max_updates: 700
valid_every: 700
