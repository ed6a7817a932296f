{{- if eq .Values.kind "CronJob" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "healer.metadata" . | nindent 2 }}
spec:
  schedule: {{ quote .Values.cronJob.schedule }}
  suspend: {{ .Values.cronJob.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: {{ .Values.cronJob.successfulJobsHistoryLimit }}
  failedJobsHistoryLimit: {{ .Values.cronJob.failedJobsHistoryLimit }}
  jobTemplate:
    metadata:
      labels:
        {{- include "healer.labels" . | nindent 8 }}
    spec:
      {{- /* An incomplete pass exits with 1. The next scheduled one is its retry. */}}
      backoffLimit: 0
      activeDeadlineSeconds: {{ int .Values.cronJob.deadlineSeconds }}
      template:
        {{- include "healer.pod" . | nindent 8 }}
{{- end }}
