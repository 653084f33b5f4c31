base: ../train_finetune.yaml
wav2vec: facebook/wav2vec2-base
