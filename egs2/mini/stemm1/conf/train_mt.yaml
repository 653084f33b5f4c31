base: model.yaml
model: {method: stemm, encoder_layers: 2, subsampler_layers: 1}
subtasks:
  t2t: {tokens: 300, label_smoothing: 0.1, source_eos: false}
optim: {lr: 3e-3, warmup: 100}
max_updates: 600
valid_every: 300
