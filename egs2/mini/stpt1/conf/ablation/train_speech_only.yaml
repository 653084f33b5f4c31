# S2T alone gets the updates of stages 6 and 7, and all the audio of a joint update.
base: train_joint.yaml
subtasks: {t2t: null, ssl: null, s2p: null, s2t: {seconds: 29, label_smoothing: 0.1}}
max_updates: 950
valid_every: 950
