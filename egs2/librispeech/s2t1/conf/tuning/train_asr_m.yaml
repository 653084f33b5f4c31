base: ../train_asr.yaml
model: {size: m}
optim: {lr: 1e-3}
