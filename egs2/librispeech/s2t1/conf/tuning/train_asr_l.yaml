base: ../train_asr.yaml
model: {size: l}
optim: {lr: 5e-4}
