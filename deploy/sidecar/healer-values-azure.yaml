# Add this after healer-values.yaml where Karpenter was installed as Azure's own guide says.
karpenter:
  serviceAccount: karpenter-sa
