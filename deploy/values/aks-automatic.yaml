# AKS Automatic. Add your own file with the image and azure.clientId: docs/install.md has the steps.
avoidKarpenterNodes: false  # your pods may run only on Karpenter's nodes. healer never disrupts its own
tolerations: []             # AKS reserves CriticalAddonsOnly
priorityClassName: ""
resources:                  # Deployment Safeguards want both limits
  requests: {cpu: 100m, memory: 256Mi}
  limits: {cpu: "1", memory: 512Mi}
