# For databases and queues: one machine at a time, and an early stop when several fail together.
# It sets no window, because a database under a dead kubelet would stay down until that opened.
version: 1
rules:
  stranded-nodeclaim: {after: 1h}
  not-ready-node:
    after: 1h        # a node that holds no pod has an hour to recover
    heldAfter: 10m   # one that keeps a database down has ten minutes
limits:
  unhealthyPercent: 10
  unhealthyFloor: 1
  breakerCooldown: 30m
  concurrentDisruptions: 1
  disruptionsPerHour: 2
