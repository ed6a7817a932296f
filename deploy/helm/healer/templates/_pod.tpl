{{/* The variables that values set. An empty one is left out, and one that `env` names is the user's. */}}
{{- define "healer.env" -}}
{{- $v := .Values }}
{{- $env := dict
  "HEALER_POLICY" "/etc/healer/policy/policy.yaml"
  "HEALER_CLUSTER_NAME" $v.clusterName
  "HEALER_PASS_TIMEOUT" $v.passTimeout
  "HEALER_LOG_LEVEL" $v.logLevel
  "HEALER_AWS_ACCOUNT_ID" $v.aws.accountId
  "HEALER_AWS_REGIONS" (join "," $v.aws.regions)
  "HEALER_AZURE_ENDPOINT" $v.azure.endpoint
  "HEALER_AZURE_RESOURCE_GROUPS" (join "," $v.azure.resourceGroups)
  "OTEL_EXPORTER_OTLP_ENDPOINT" $v.otlp.endpoint
}}
{{- if eq $v.kind "Deployment" }}
  {{- $_ := set $env "HEALER_INTERVAL" $v.deployment.interval }}
  {{- $_ := set $env "HEALER_LISTEN" (printf "%s:%d" $v.deployment.host (int $v.deployment.port)) }}
  {{- $_ := set $env "HEALER_STATUS_PAGE" $v.deployment.statusPage }}
{{- end }}
{{- /* A pod whose identity was not injected must fail, and not become its node. */}}
{{- if or $v.aws.roleArn $v.aws.podIdentity }}
  {{- $_ := set $env "AWS_EC2_METADATA_DISABLED" "true" }}
{{- end }}
{{- if $v.azure.clientId }}
  {{- $_ := set $env "AZURE_TOKEN_CREDENTIALS" "WorkloadIdentityCredential" }}
{{- end }}
{{- range $v.env }}
  {{- $_ := unset $env .name }}
{{- end -}}
- name: HEALER_NODE_NAME
  valueFrom:
    fieldRef:
      fieldPath: spec.nodeName
{{- range $name, $value := $env }}
{{- if $value }}
- name: {{ $name }}
  value: {{ quote $value }}
{{- end }}
{{- end }}
{{- with $v.webhook.secretName }}
- name: HEALER_WEBHOOK_URL
  valueFrom:
    secretKeyRef:
      name: {{ quote . }}
      key: {{ quote $v.webhook.secretKey }}
{{- end }}
{{- with $v.env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "healer.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- if and .Values.avoidKarpenterNodes (not $affinity.nodeAffinity) }}
  {{- $term := dict "matchExpressions" (list (dict "key" "karpenter.sh/nodepool" "operator" "DoesNotExist")) }}
  {{- $required := dict "nodeSelectorTerms" (list $term) }}
  {{- $_ := set $affinity "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $required) }}
{{- end }}
{{- toYaml $affinity }}
{{- end }}

{{- define "healer.pod" -}}
{{- $v := .Values }}
{{- $loops := eq $v.kind "Deployment" }}
{{- $labels := merge (include "healer.labels" . | fromYaml) ($v.podLabels | default dict) }}
{{- if $v.azure.clientId }}
  {{- $_ := set $labels "azure.workload.identity/use" "true" }}
{{- end -}}
metadata:
  labels:
    {{- toYaml $labels | nindent 4 }}
  {{- with $v.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "healer.serviceAccount" . | quote }}
  restartPolicy: {{ ternary "Always" "Never" $loops }}
  terminationGracePeriodSeconds: 60
  {{- /* Kubernetes would describe a Service named healer in HEALER_* variables. */}}
  enableServiceLinks: false
  dnsPolicy: {{ $v.dnsPolicy }}
  {{- with $v.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  {{- with $v.imagePullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  affinity:
    {{- include "healer.affinity" . | nindent 4 }}
  {{- with $v.nodeSelector }}
  nodeSelector:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $v.tolerations }}
  tolerations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if $loops }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "healer.selector" $ | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: healer
      {{- if $v.image.digest }}
      image: "{{ $v.image.repository }}@{{ $v.image.digest }}"
      {{- else }}
      image: "{{ $v.image.repository }}:{{ $v.image.tag | default .Chart.AppVersion }}"
      {{- end }}
      imagePullPolicy: {{ $v.image.pullPolicy }}
      args:
        - run
        {{- if not $loops }}
        - --once
        - --output={{ $v.cronJob.output }}
        {{- end }}
        {{- if $v.dryRun }}
        - --dry-run
        {{- if include "healer.keepsRecords" . }}
        - --record
        {{- end }}
        {{- end }}
      env:
        {{- include "healer.env" . | nindent 8 }}
      {{- with $v.envFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $loops }}
      ports:
        - name: healer-http
          containerPort: {{ $v.deployment.port }}
      startupProbe:
        httpGet: {path: /healthz, port: healer-http}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: healer-http}
        periodSeconds: 20
        timeoutSeconds: 10
      readinessProbe:
        httpGet: {path: /readyz, port: healer-http}
        periodSeconds: 10
        timeoutSeconds: 10
      {{- end }}
      resources:
        {{- toYaml ($v.resources | default dict) | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        {{- /* With a subPath, the kubelet would never deliver a changed policy. */}}
        - {name: policy, mountPath: /etc/healer/policy, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- with $v.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: policy
      configMap:
        name: {{ include "healer.name" . }}-policy
    - name: tmp
      emptyDir:
        sizeLimit: 64Mi
    {{- with $v.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
