apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "healer.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "healer.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- $policy := .Values.policy | default dict }}
    version: {{ $policy.version | default 1 }}
    {{- with omit $policy "version" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
