{{/* The RBAC rules. A test holds them equal to healer/kube/permissions.py. */}}

{{- define "healer.clusterRules" -}}
{{- $crds := include "healer.crds" . | fromJsonArray -}}
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list{{ if ne .Values.kind "CronJob" }}, watch{{ end }}]
- apiGroups: [""]
  resources: [pods, persistentvolumes, events]
  verbs: [list]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [list]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [karpenter-leader-election]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [healer-state]
  verbs: [list]
{{- if not .Values.dryRun }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [list]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: {{ append $crds "nodeclasses.eks.amazonaws.com" | toJson }}
  verbs: [get]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get{{ if ne .Values.kind "CronJob" }}, watch{{ end }}]
{{- range $crds }}
{{- $parts := splitn "." 2 . }}
- apiGroups: [{{ $parts._1 }}]
  resources: [{{ $parts._0 }}]
  verbs: [list]
{{- end }}
{{- range (include "healer.healingNeeds" . | fromJson).cluster }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Each with the namespace of the Role that it belongs in. */}}
{{- define "healer.namespacedRules" -}}
{{- $own := .Release.Namespace | quote }}
{{- $sources := include "healer.crdSources" . | fromJsonArray }}
{{- $configMaps := list "healer-state" }}
{{- if has "backup" $sources }}
  {{- range include "healer.crds" . | fromJsonArray }}
    {{- $configMaps = append $configMaps (printf "healer-crd-%s" (splitList "." . | first)) }}
  {{- end }}
{{- end -}}
- namespace: kube-node-lease
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list]
{{- if not .Values.dryRun }}
- namespace: default
  apiGroups: [""]
  resources: [events]
  verbs: [get, create, patch]
{{- end }}
- namespace: {{ $own }}
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: {{ toJson $configMaps }}
  verbs: [get{{ if not .Values.dryRun }}, update{{ end }}]
- namespace: {{ $own }}
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [healer-history]
  verbs: [get]
- namespace: {{ $own }}
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [healer-actor, healer-leader]
  verbs: [get]
{{- if include "healer.keepsRecords" . }}
- namespace: {{ $own }}
  apiGroups: [""]
  resources: [configmaps]
  resourceNames: [healer-state, healer-history]
  verbs: [update]
- namespace: {{ $own }}
  apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}
{{- if has "helm" $sources }}
- namespace: {{ .Values.karpenter.namespace | quote }}
  apiGroups: [""]
  resources: [secrets]
  verbs: [list]
{{- end }}
{{- if not .Values.dryRun }}
{{- with (include "healer.healingNeeds" . | fromJson).namespaced }}
{{- range . }}
- {{ set . "namespace" $.Release.Namespace | toJson }}
{{- end }}
{{- end }}
- namespace: {{ $own }}
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- namespace: {{ $own }}
  apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [healer-actor{{ if ne .Values.kind "CronJob" }}, healer-leader{{ end }}]
  verbs: [get, update]
{{- end }}
{{- end }}
