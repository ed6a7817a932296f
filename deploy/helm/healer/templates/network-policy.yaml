{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "healer.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "healer.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- if and .Values.networkPolicy.scrapers (eq .Values.kind "Deployment") }}
  ingress:
    - from:
        {{- toYaml .Values.networkPolicy.scrapers | nindent 8 }}
      ports:
        - {protocol: TCP, port: {{ .Values.deployment.port }}}
  {{- end }}
  egress:
    {{- /* By port alone: the API server and the clouds have no addresses that a chart could know. */}}
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
    {{- if .Values.aws.podIdentity }}
    - to:
        - ipBlock: {cidr: 169.254.170.23/32}
        - ipBlock: {cidr: "fd00:ec2::23/128"}
      ports:
        - {protocol: TCP, port: 80}
    {{- end }}
    {{- with .Values.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
