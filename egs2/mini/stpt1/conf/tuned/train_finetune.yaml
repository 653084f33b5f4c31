base: ../ablation/train_finetune.yaml
subtasks:
  t2t: {rdrop: 1}
  paired: {rdrop: 1, ctc: 0.3}
