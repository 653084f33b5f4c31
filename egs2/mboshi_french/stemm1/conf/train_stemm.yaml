base: train_mt.yaml
subtasks:
  t2t: null
  mixup:
    seconds: 40
    speeds: [0.9, 1.0, 1.1]
    trim_silence: 0.9
    time_mask_span: 1
    time_mask: 0.05
    transcript_ctc: {weight: 2}
optim: {lr: 2e-3, muon_lr: 4e-3, warmup: 100}
max_updates: 2000
