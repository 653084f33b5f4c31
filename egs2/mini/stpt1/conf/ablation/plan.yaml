# stpt ablate conf/ablation/plan.yaml --nj 2
# Every variant takes the same number of updates in each stage that it has.
options:
  train_set: train_small
  test_sets: dev test
  nproc: 1
  text_config: conf/ablation/train_text.yaml
  pretrain_config: conf/ablation/train_joint.yaml
  finetune_config: conf/ablation/train_finetune.yaml
variants:
  stpt:
  speech_only:
    text_config:
    pretrain_config: conf/ablation/train_speech_only.yaml
    finetune_config:
  no_text_stage: {text_config: }
  no_s2t: {pretrain_args: subtasks.s2t=null}
  no_s2p: {pretrain_args: subtasks.s2p=null}
  contrastive: {pretrain_args: subtasks.ssl.loss=contrastive}
  fse:
    pretrain_args: model.sharing=fse
    finetune_args: model.sharing=fse
  rdrop:
    text_args: subtasks.t2t.rdrop=1
    pretrain_args: subtasks.t2t.rdrop=1 subtasks.s2t.rdrop=1
    finetune_args: subtasks.t2t.rdrop=1 subtasks.paired.rdrop=1
  ctc:
    pretrain_args: subtasks.s2t.ctc=0.3
    finetune_args: subtasks.paired.ctc=0.3
  mixup: {finetune_config: conf/ablation/train_finetune_mixup.yaml}
  tuned:
    text_config: conf/tuned/train_text.yaml
    pretrain_config: conf/tuned/train_joint.yaml
    finetune_config: conf/tuned/train_finetune.yaml
