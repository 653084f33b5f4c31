# Stands in for wav2vec 2.0: STPT's speech encoder, trained on the aligned letters.
base: model.yaml
model: {method: stpt, sharing: pse}
subtasks:
  s2p: {seconds: 40, speeds: [0.9, 1.0, 1.1], trim_silence: 0.9, time_mask_span: 1, time_mask: 0.05}
optim: {lr: 3e-3, muon_lr: 6e-3, warmup: 100}
max_updates: 800
