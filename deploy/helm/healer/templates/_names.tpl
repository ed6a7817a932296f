{{/* 52 characters is the most that a CronJob's name may have. */}}
{{- define "healer.name" -}}
{{ .Release.Name | replace "." "-" | trunc 52 | trimSuffix "-" }}
{{- end }}

{{/* For objects outside the release's namespace, where another release may have the same name. */}}
{{- define "healer.globalName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.healer
{{- end }}

{{- define "healer.serviceAccount" -}}
{{ eq .Values.kind "Sidecar" | ternary .Values.karpenter.serviceAccount (.Values.serviceAccount.name | default .Release.Name) }}
{{- end }}

{{- define "healer.selector" -}}
app.kubernetes.io/name: healer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "healer.labels" -}}
{{ include "healer.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/version" "app.kubernetes.io/managed-by" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "healer.metadata" -}}
name: {{ include "healer.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "healer.labels" . | nindent 2 }}
{{- end }}
