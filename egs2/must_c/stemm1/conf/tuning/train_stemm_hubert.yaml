base: ../train_stemm.yaml
wav2vec: facebook/hubert-base-ls960
