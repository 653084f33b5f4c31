base: ../train_stemm.yaml
model: {dropout: 0.1}
subtasks:
  mixup: {seconds: 20}
max_updates: 700
valid_every: 700
