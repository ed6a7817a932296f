apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "healer.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "healer.labels" . | nindent 4 }}
data:
  {{- /* By these labels a laptop finds the installation, and with this it acts as the installation would. */}}
  {{- $settings := dict }}
  {{- range $key, $value := dict "clusterName" .Values.clusterName "awsAccountId" .Values.aws.accountId }}
    {{- if $value }}{{ $_ := set $settings $key $value }}{{ end }}
  {{- end }}
  {{- /* A sidecar's own arguments decide, and its state says how. */}}
  {{- if ne .Values.kind "Sidecar" }}{{ $_ := set $settings "dryRun" .Values.dryRun }}{{ end }}
  installation.json: {{ toJson $settings | quote }}
  policy.yaml: |
    {{- $policy := .Values.policy | default dict }}
    version: {{ $policy.version | default 1 }}
    {{- with omit $policy "version" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
