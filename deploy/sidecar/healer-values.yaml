# For this chart, in Karpenter's namespace: the policy, and healer's roles bound to Karpenter's service account.
kind: Sidecar
dryRun: true
karpenter:
  namespace: kube-system
  serviceAccount: karpenter
policy: {}
