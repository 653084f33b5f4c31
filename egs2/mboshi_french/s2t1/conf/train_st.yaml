# One encoder learns the transcript and the translation together, in half an hour on two cores.
model:
  method: s2t
  width: 128
  heads: 4
  ffn: 384
  activation: swish
  decoder_layers: 2
  max_tokens: 128
  tie_embeddings: true
  dropout: 0.1
  attention_dropout: 0.0
  activation_dropout: 0.0
  encoder:
    frontend: {channels: 192, cmvn: global}
    layers: 5
    layer_type: {type: conformer, macaron: false}
subtasks:
  s2t:
    seconds: 100
    speeds: [0.9, 1.0, 1.1]
    trim_silence: 0.95
    specaugment: {frequency_masks: 2, frequency_width: 10, time_masks: 1, time_width: 10, time_share: 0.1}
    label_smoothing: 0.1
    transcript_ctc: {weight: 1.5}
optim: {lr: 3e-3, muon_lr: 6e-3, warmup: 100, betas: [0.9, 0.98], weight_decay: 0.05, clip: 5, schedule: linear}
max_updates: 5250
valid_every: 250
average: {count: 2}
