base: train_asr.yaml
model: {size: m}
subtasks:
  s2t: {specaugment: ld}
