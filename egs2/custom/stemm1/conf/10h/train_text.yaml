base: model.yaml
model: {method: stemm, encoder_layers: 2, subsampler_layers: 1}
subtasks:
  t2t: {tokens: 500, label_smoothing: 0.1, source_eos: false}
max_updates: 5000
