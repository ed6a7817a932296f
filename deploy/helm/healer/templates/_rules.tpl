{{/* The RBAC rules. A test holds them equal to healer/kube/permissions.py. */}}

{{- define "healer.clusterRules" -}}
{{- $reads := .Files.Get "files/reads.json" | fromJson -}}
{{- range concat $reads.cluster (ternary list $reads.watching (eq .Values.kind "CronJob")) }}
- {{ toJson . }}
{{- end }}
{{- if not .Values.dryRun }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- range (include "healer.healingNeeds" . | fromJson).cluster }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Each with the namespace of the Role that it belongs in. */}}
{{- define "healer.namespacedRules" -}}
{{- $own := .Release.Namespace | quote }}
{{- $sources := include "healer.crdSources" . | fromJsonArray }}
{{- $records := (.Files.Get "files/reads.json" | fromJson).records }}
{{- $configMaps := list "healer-state" }}
{{- if has "backup" $sources }}
  {{- range include "healer.crds" . | fromJsonArray }}
    {{- $configMaps = append $configMaps (printf "healer-crd-%s" (splitList "." . | first)) }}
  {{- end }}
{{- end }}
{{- range (.Files.Get "files/reads.json" | fromJson).namespaced }}
- {{ toJson . }}
{{- end }}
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
  resourceNames: {{ toJson $records }}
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
  resourceNames: {{ prepend $records "healer-state" | toJson }}
  verbs: [update]
- namespace: {{ $own }}
  apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}
{{- if .Values.karpenter.readLog }}
- namespace: {{ .Values.karpenter.namespace | quote }}
  apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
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
