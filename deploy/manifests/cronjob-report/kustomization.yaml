# Made from the Helm chart by deploy/render. Do not edit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - healer.yaml
