base: train_asr_joint.yaml
init_parts: [encoder]
optim: {lr: 2e-3}
language_alpha: 1.0 # below 1, small languages are sampled more often
