# For clusters of disposable runners, where a lost job costs less than a stuck queue: quick, and everything healed.
version: 1
rules:
  ghost-node: {after: 10s}
  orphaned-nodeclaim: {after: 1m}
  stranded-nodeclaim: {after: 16m}  # Karpenter itself gives a machine 15 minutes to join
  not-ready-node:
    after: 5m
    escalateAfter: 2m
    ignorePodProtection: true       # runners set do-not-disrupt, and a job on a NotReady node is lost already
  missing-crd: {after: 2m}
  unclaimed-node: {mode: heal, after: 10m}
  uninitialized-node: {mode: heal, after: 15m}
  duplicate-nodeclaim: {mode: heal}
  leaked-instance: {mode: heal, after: 20m}  # only where no other cluster in the account has the same name
  stuck-volume: {mode: heal, after: 5m}
  stuck-deletion: {after: 20m}
  unreadable-crd: {mode: heal}      # acts only once you have scaled Karpenter to zero
  stale-crd: {mode: heal}
limits:
  unhealthyPercent: 40
  unhealthyFloor: 5
  breakerCooldown: 5m
  concurrentDisruptions: 10
  concurrentDisruptionsPerPool: 5
  disruptionsPerHour: 60
