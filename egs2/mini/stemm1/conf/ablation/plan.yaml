# stpt ablate conf/ablation/plan.yaml --nj 2
options:
  train_set: train_small
  test_sets: dev test
  nproc: 1
  text_config: conf/ablation/train_mt.yaml
  pretrain_args: subtasks.s2p.seconds=16 max_updates=500 valid_every=500
  finetune_config: conf/ablation/train_baseline.yaml
variants:
  baseline:
  stemm: {finetune_config: conf/ablation/train_stemm.yaml}
