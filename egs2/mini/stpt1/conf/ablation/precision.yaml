# stpt ablate conf/ablation/precision.yaml
# Whether a GPU's way of computing learns as well. The baseline's runs are those of plan.yaml.
options:
  train_set: train_small
  test_sets: dev test
  nproc: 1
  text_config: conf/ablation/train_text.yaml
  pretrain_config: conf/ablation/train_joint.yaml
  finetune_config: conf/ablation/train_finetune.yaml
variants:
  stpt:
  fast_path:
    text_args: &fast runtime.precision=bf16 runtime.compile=true
    pretrain_args: *fast
    finetune_args: *fast
