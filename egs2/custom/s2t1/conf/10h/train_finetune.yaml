base: train_pretrain.yaml
init_parts: [encoder]
