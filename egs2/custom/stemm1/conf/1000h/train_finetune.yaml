# For speech in another language, name an encoder that has heard it.
model: {method: stemm}
wav2vec: facebook/wav2vec2-base
subtasks:
  mixup: {seconds: 1000}
optim: {lr: 1e-4, warmup: 4000, betas: [0.9, 0.98], weight_decay: 1e-4}
max_epochs: 25
patience: 10
