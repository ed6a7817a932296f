{{- /* Combinations of values that would install, and then not do what was meant. */}}
{{- $createsCrds := (include "healer.healingNeeds" . | fromJson).crdChanges | has "create" }}
{{- if and $createsCrds (not .Values.admissionPolicy.enabled) (not .Values.admissionPolicy.allowAnyCrd) }}
  {{- fail "With no admission policy, healing missing-crd lets healer create any CRD. Set policy.rules.missing-crd.mode=report, or accept that with admissionPolicy.allowAnyCrd=true." }}
{{- end }}
{{- if and (eq .Values.kind "CronJob") (or .Values.serviceMonitor.enabled .Values.prometheusRule.enabled) }}
  {{- fail "A CronJob serves no metrics, so serviceMonitor and prometheusRule need another kind. Set otlp.endpoint instead." }}
{{- end }}
{{- if and .Values.aws.roleArn .Values.aws.podIdentity }}
  {{- fail "Set aws.roleArn (IRSA) or aws.podIdentity, not both." }}
{{- end }}
{{- if eq .Values.kind "Sidecar" }}
  {{- if ne .Release.Namespace .Values.karpenter.namespace }}
    {{- fail (printf "A sidecar's release belongs in Karpenter's namespace, and karpenter.namespace is %s." .Values.karpenter.namespace) }}
  {{- end }}
  {{- if .Values.networkPolicy.enabled }}
    {{- fail "A sidecar shares Karpenter's network, so this chart makes no NetworkPolicy for it." }}
  {{- end }}
{{- end }}
{{- if not (or .Values.envFrom (eq .Values.kind "Sidecar")) }}
  {{- $variables := list }}
  {{- range include "healer.env" . | fromYamlArray }}{{ $variables = append $variables .name }}{{ end }}
  {{- range (.Values.policy | default dict).notifications }}
    {{- if not (has .urlFrom $variables) }}
      {{- fail (printf "policy.notifications: nothing sets the variable %s. Set it under env, from a Secret." .urlFrom) }}
    {{- end }}
  {{- end }}
{{- end }}
