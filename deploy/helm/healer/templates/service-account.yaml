{{- if and (ne .Values.kind "Sidecar") (ne (toString .Values.serviceAccount.create) "false") }}
{{- $annotations := deepCopy (.Values.serviceAccount.annotations | default dict) }}
{{- with .Values.aws.roleArn }}
  {{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
  {{- $_ := set $annotations "eks.amazonaws.com/sts-regional-endpoints" "true" }}
{{- end }}
{{- with .Values.azure.clientId }}
  {{- $_ := set $annotations "azure.workload.identity/client-id" . }}
{{- end }}
{{- with .Values.azure.tenantId }}
  {{- $_ := set $annotations "azure.workload.identity/tenant-id" . }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "healer.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "healer.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
