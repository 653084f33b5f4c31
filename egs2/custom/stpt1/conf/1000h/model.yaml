# The paper's size.
model: {method: stpt, sharing: pse, head_projection: true}
optim: {weight_decay: 0.01, clip: 10}
valid_every: 2000
