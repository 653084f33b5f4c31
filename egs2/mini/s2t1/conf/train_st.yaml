base: train_asr.yaml
init_parts: [encoder]
max_updates: 1500
