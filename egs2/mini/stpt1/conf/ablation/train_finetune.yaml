base: ../train_finetune.yaml
model: {dropout: 0.1}
subtasks:
  paired: {seconds: 16}
max_updates: 250
valid_every: 250
