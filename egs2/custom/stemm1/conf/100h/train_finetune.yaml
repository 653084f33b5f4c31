base: ../1000h/train_finetune.yaml
model: {dropout: 0.2}
subtasks:
  mixup: {seconds: 400}
optim: {warmup: 2000}
max_epochs: 40
