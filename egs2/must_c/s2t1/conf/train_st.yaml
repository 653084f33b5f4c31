base: train_asr.yaml
init_parts: [encoder]
optim: {lr: 2e-3}
