{{/* What the roles need to know about the policy. Each is a JSON list. */}}

{{- define "healer.crds" -}}
[
  "nodepools.karpenter.sh",
  "nodeclaims.karpenter.sh",
  "nodeoverlays.karpenter.sh",
  "ec2nodeclasses.karpenter.k8s.aws",
  "aksnodeclasses.karpenter.azure.com",
  "capacitybuffers.autoscaling.x-k8s.io"
]
{{- end }}

{{/* The rules whose own mode, or any override's, is heal. */}}
{{- define "healer.healingRules" -}}
{{- $healing := list "ghost-node" "orphaned-nodeclaim" "stranded-nodeclaim" "not-ready-node" "missing-crd" }}
{{- range $name, $rule := (.Values.policy | default dict).rules }}
  {{- $rule = $rule | default dict }}
  {{- if not (kindIs "invalid" $rule.mode) }}
    {{- $healing = without $healing $name }}
  {{- end }}
  {{- range $entry := prepend ($rule.overrides | default list) $rule }}
    {{- if not (kindIs "invalid" $entry.mode) }}
      {{- $mode := toString $entry.mode | lower }}
      {{- if eq $mode "heal" }}
        {{- $healing = append $healing $name }}
      {{- else if not (has $mode (list "report" "disabled" "off" "false")) }}
        {{- fail (printf "policy.rules.%s: %q is not a mode; use heal, report or disabled" $name $mode) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- ternary list $healing .Values.dryRun | toJson }}
{{- end }}

{{- define "healer.crdSources" -}}
{{- $sources := ((.Values.policy | default dict).crds | default dict).sources }}
{{- $types := kindIs "invalid" $sources | ternary (list "backup") list }}
{{- range $sources }}
  {{- $types = append $types .type }}
{{- end }}
{{- toJson $types }}
{{- end }}
