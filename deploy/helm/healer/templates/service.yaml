{{- $isSidecar := eq .Values.kind "Sidecar" }}
{{- if or (eq .Values.kind "Deployment") (and $isSidecar .Values.serviceMonitor.enabled) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "healer.metadata" . | nindent 2 }}
spec:
  selector:
    {{- ternary (toYaml .Values.karpenter.podLabels) (include "healer.selector" .) $isSidecar | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: healer-http
{{- end }}
