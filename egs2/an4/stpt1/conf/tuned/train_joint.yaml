# Adds CTC and shuffled words, and spends SSL's time on more updates. No fine-tuning follows.
base: ../model.yaml
model:
  speech_encoder: {frontend: {cmvn: global}, position_kernel: 16, position_groups: 8}
subtasks:
  t2t: {tokens: 100, noise: replace, noise_ratio: 0.1, weight: 0.3}
  s2p: &speech
    seconds: 6
    speeds: [0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15]
    time_mask_span: 1
    time_mask: 0.08
    specaugment: {frequency_masks: 2, frequency_width: 15, time_masks: 0, time_width: 0}
  s2t: {<<: *speech, seconds: 22, label_smoothing: 0.1, ctc: 0.5, shuffle_words: 0.7}
optim: {lr: 3e-3, warmup: 200}
max_updates: 10000
valid_every: 500
average: {count: 4}
