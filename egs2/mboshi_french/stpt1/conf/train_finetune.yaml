base: model.yaml
subtasks:
  paired:
    seconds: 40
    speeds: [0.9, 1.0, 1.1]
    trim_silence: 0.9
    time_mask_span: 1
    time_mask: 0.05
    channel_mask: 0
    kd: 0.5
    transcript_ctc: {weight: 1}
optim: {lr: 1e-3, muon_lr: 2e-3, warmup: 50}
max_updates: 600
