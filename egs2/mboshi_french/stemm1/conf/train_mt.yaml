base: model.yaml
model: {method: stemm, encoder_layers: 2, subsampler_layers: 1}
subtasks:
  t2t: {tokens: 500, label_smoothing: 0.1, source_eos: false}
optim: {lr: 3e-3, muon_lr: 6e-3, warmup: 200}
max_updates: 1200
