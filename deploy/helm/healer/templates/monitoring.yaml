{{- define "healer.monitoringMetadata" -}}
{{- $metadata := include "healer.metadata" .root | fromYaml }}
{{- $_ := merge $metadata.labels (.labels | default dict) }}
{{- $_ := set $metadata "name" (print $metadata.name (.suffix | default "")) }}
{{- with .annotations }}
  {{- $_ := set $metadata "annotations" . }}
{{- end }}
{{- toYaml $metadata }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "healer.monitoringMetadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "healer.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- range $key := list "relabelings" "metricRelabelings" }}
      {{- with get $.Values.serviceMonitor $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "healer.monitoringMetadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- $kept := list }}
  {{- range (first $alerts.groups).rules }}
    {{- $_ := mergeOverwrite .labels ($.Values.prometheusRule.alertLabels | default dict) }}
    {{- if $.Values.prometheusRule.runbookUrl }}
      {{- $_ := set .annotations "runbook_url" (replace "docs/runbook.md" $.Values.prometheusRule.runbookUrl .annotations.runbook_url) }}
    {{- end }}
    {{- $own := get ($.Values.prometheusRule.alerts | default dict) .alert | default dict }}
    {{- if ne (toString $own.enabled) "false" }}
      {{- $kept = append $kept (mergeOverwrite . (omit $own "enabled")) }}
    {{- end }}
  {{- end }}
  {{- $_ := set (first $alerts.groups) "rules" $kept }}
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "healer.monitoringMetadata" (dict "root" . "labels" .Values.dashboard.labels "annotations" .Values.dashboard.annotations "suffix" "-dashboard") | nindent 2 }}
data:
  healer.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
