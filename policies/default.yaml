# healer's built-in policy, written out. Your own file needs only what differs from it.
# Check a file with `healer policy check FILE`; docs/policy.md explains every key.
version: 1

# true stops all acting. Findings are still reported.
paused: false

# mode: heal, report or disabled. after: how long the fault must have lasted.
# Each rule also takes `overrides`, a list of label selectors with settings of their own.
rules:
  # Clean-ups. The machine is proven gone, so nothing that runs can be hurt.
  ghost-node: {mode: heal, after: 0s}
  orphaned-nodeclaim: {mode: heal, after: 2m}

  # Disruptions. These end a machine that still exists, so they obey the limits and windows below.
  stranded-nodeclaim: {mode: heal, after: 20m}
  not-ready-node:
    mode: heal
    after: 20m
    heldAfter: 5m               # in place of `after` while a StatefulSet's pod or a volume is held. Left out, it
                                # follows an `after` that you set
    waitForEviction: true       # false: heldAfter does not also wait for Kubernetes to mark the pods for deletion
    reboot: true                # a machine whose end would lose data or capacity is rebooted once instead
    rebootTimeout: 15m          # and then a person is asked
    # escalateAfter: 10m        # how long the drain may take before the machine is terminated. Left out, it is 10m,
                                # and there is no wait where nobody can drain
    stoppedAfter: 24h           # in place of `after`, for a machine that someone may have stopped on purpose
    ignorePodProtection: false  # true overrides do-not-disrupt and PodDisruptionBudgets
    ignorePoolBudgets: false    # true goes on though the NodePool's disruption budget is zero
    ignoreCapacity: false       # true goes on though the pool may be unable to launch a replacement
    # Each of these, if true, gives up one kind of data on the machine's own disks.
    ignorePinnedVolumes: false    # a local PersistentVolume
    ignoreHostDirectories: false  # a pod's hostPath
    ignorePinnedPods: false       # whatever a Pending pod that asks for the machine by name has left there
    ignoreEmptyDirs: false        # an emptyDir that may be the last copy
    ignoreUnknownDrivers: false   # a copy that an unknown storage driver may keep there
    ignoreLocalVolumes: false     # all of them
    conditions:
      - {type: Ready, status: ["False", "Unknown"]}
  unclaimed-node: {mode: report, after: 15m}
  uninitialized-node: {mode: report, after: 30m}
  duplicate-nodeclaim: {mode: report, after: 5m}
  leaked-instance: {mode: report, after: 30m}

  # Leftovers.
  stuck-deletion: {mode: report, after: 1h}
  stuck-volume: {mode: report, after: 10m}

  # Karpenter's API and its pools.
  missing-crd: {mode: heal, after: 5m}
  unreadable-crd: {mode: report, after: 0s}
  stale-crd: {mode: report, after: 0s}
  launch-loop: {mode: report, after: 0s}
  stalled-nodepool: {mode: report, after: 10m}

  # These only explain.
  controller-down: {mode: report, after: 3m}
  dead-webhook: {mode: report, after: 3m}
  pending-pods: {mode: report, after: 10m}
  stuck-pod: {mode: report, after: 10m}
  unhealthy-node: {mode: report, after: 10m}
  blocked-disruption: {mode: report, after: 24h}
  node-churn: {mode: report, after: 0s}

limits:
  # The circuit breaker opens for a pool, a zone or the cluster when the machines that failed together exceed both
  # of these, or when two or more nodes went NotReady together and no other is Ready.
  unhealthyPercent: 25
  unhealthyFloor: 3
  breakerCooldown: 10m
  concurrentDisruptions: 3
  concurrentDisruptionsPerPool: 1
  disruptionsPerHour: 10
  cleanupsPerPass: 500

# Disruptions start only inside a window. No window means always.
windows: []

# Hold pools back under every rule, as in [{selector: karpenter.sh/nodepool=gpu, mode: report}]. Also takes windows.
overrides: []

# Webhooks beside HEALER_WEBHOOK_URL, as in [{selector: karpenter.sh/nodepool=db, urlFrom: DB_TEAM_WEBHOOK}].
notifications: []

# More CSI drivers that keep no data on your machines. healer knows those for the disks and file shares of both clouds.
remoteVolumeDrivers: []

karpenter:
  # version: 1.7.1              # only where it cannot be seen, as on managed AKS
  selector: app.kubernetes.io/name=karpenter

crds:
  # Where a missing CRD comes from, in order. By default nothing is downloaded.
  sources:
    - type: backup
