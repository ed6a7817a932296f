# For a pool of disposable runners, where a lost job costs less than a stuck queue. Put your own pool's name into each
# selector. Every other pool keeps the defaults.
version: 1
rules:
  not-ready-node:
    overrides:
      - selector: karpenter.sh/nodepool=ci
        after: 5m
        escalateAfter: 2m
        ignorePodProtection: true     # runners set do-not-disrupt, and a job on a NotReady node is lost already
        ignoreHostDirectories: true   # they hold only caches
  stranded-nodeclaim:
    overrides:
      - {selector: karpenter.sh/nodepool=ci, after: 16m}  # Karpenter itself gives a machine 15 minutes to join
  uninitialized-node:
    overrides:
      - {selector: karpenter.sh/nodepool=ci, mode: heal, after: 15m}
  duplicate-nodeclaim:
    overrides:
      - {selector: karpenter.sh/nodepool=ci, mode: heal}
