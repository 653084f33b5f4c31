base: ../train_text.yaml
model: {dropout: 0.1}
subtasks:
  t2t: {tokens: 600}
max_updates: 600
valid_every: 600
