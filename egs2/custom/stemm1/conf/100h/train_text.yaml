base: ../1000h/train_text.yaml
model: {dropout: 0.3}
subtasks:
  t2t: {tokens: 8192}
optim: {lr: 5e-4, warmup: 4000}
