{{- if eq .Values.kind "Deployment" }}
{{- $replicas := .Values.deployment.replicas }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "healer.metadata" . | nindent 2 }}
spec:
  replicas: {{ kindIs "invalid" $replicas | ternary (ternary 1 2 .Values.dryRun) $replicas }}
  revisionHistoryLimit: 3
  {{- /* An old pod always gives way, so that a new one that cannot be scheduled does not wait for room. */}}
  strategy:
    rollingUpdate:
      maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "healer.selector" . | nindent 6 }}
  template:
    {{- include "healer.pod" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "healer.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "healer.selector" . | nindent 6 }}
{{- end }}
