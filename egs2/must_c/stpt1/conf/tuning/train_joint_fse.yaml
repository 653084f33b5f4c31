base: ../train_joint.yaml
model: {sharing: fse}
