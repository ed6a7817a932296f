{{/* What the roles need to know about the policy. Each is JSON. */}}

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
{{- $healing := list }}
{{- range $name, $rule := .Files.Get "files/rules.json" | fromJson }}
  {{- if $rule.healsByDefault }}
    {{- $healing = append $healing $name }}
  {{- end }}
{{- end }}
{{- range $name, $rule := (.Values.policy | default dict).rules }}
  {{- $rule = $rule | default dict }}
  {{- if not (kindIs "invalid" $rule.mode) }}
    {{- $healing = without $healing $name }}
  {{- end }}
  {{- range $entry := prepend ($rule.overrides | default list) $rule }}
    {{- if hasKey $entry "mode" }}
      {{- $mode := kindIs "invalid" $entry.mode | ternary "" (toString $entry.mode) | lower }}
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

{{/* What those rules need: RBAC rules, under `cluster` and `namespaced`, and `crdChanges`, each create or update. */}}
{{- define "healer.healingNeeds" -}}
{{- $rules := .Files.Get "files/rules.json" | fromJson }}
{{- $needs := dict "cluster" list "namespaced" list "crdChanges" list }}
{{- range $name := include "healer.healingRules" . | fromJsonArray | sortAlpha }}
  {{- range $key := list "cluster" "namespaced" "crdChanges" }}
    {{- range get (get $rules $name) $key }}
      {{- $_ := set $needs $key (append (get $needs $key) . | uniq) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{- define "healer.crdSources" -}}
{{- $sources := ((.Values.policy | default dict).crds | default dict).sources }}
{{- $types := kindIs "invalid" $sources | ternary (list "backup") list }}
{{- range $sources }}
  {{- $types = append $types .type }}
{{- end }}
{{- toJson $types }}
{{- end }}

{{/* Empty where healer writes nothing at all. A value that an earlier release lacked counts as its default. */}}
{{- define "healer.keepsRecords" -}}
{{- if or (not .Values.dryRun) (ne (toString .Values.record) "false") }}true{{ end }}
{{- end }}
