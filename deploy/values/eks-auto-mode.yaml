# EKS Auto Mode, beside a Karpenter of your own. healer leaves Auto Mode's nodes alone, but may run on them.
# Add your own file with the image and the account: docs/install.md has the steps.
avoidKarpenterNodes: false  # Auto Mode's nodes carry Karpenter's label too
aws:
  podIdentity: true         # Auto Mode has the agent built in, and keeps pods from the instance's own role
