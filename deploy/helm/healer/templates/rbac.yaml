{{- define "healer.role" }}
{{- $root := .root }}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (include "healer.globalName" $root) "labels" (include "healer.labels" $root | fromYaml) }}
{{- with .namespace }}
  {{- $_ := set $metadata "namespace" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "healer.serviceAccount" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{- include "healer.role" (dict "root" . "namespace" "" "rules" (include "healer.clusterRules" . | fromYamlArray)) }}

{{- /* One Role a namespace: the release's may also be Karpenter's, or `default`. */}}
{{- $roles := dict }}
{{- range include "healer.namespacedRules" . | fromYamlArray }}
  {{- $_ := set $roles .namespace (append (get $roles .namespace | default list) (omit . "namespace")) }}
{{- end }}
{{- range $namespace, $rules := $roles }}
  {{- include "healer.role" (dict "root" $ "namespace" $namespace "rules" $rules) }}
{{- end }}
