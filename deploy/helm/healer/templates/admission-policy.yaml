{{- /* A dry run installed on Kubernetes before 1.30 without this, and must go on doing so. */}}
{{- $isServed := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if and .Values.admissionPolicy.enabled (or (not .Values.dryRun) (and (include "healer.keepsRecords" .) $isServed)) }}
{{- $name := include "healer.globalName" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "healer.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- /* A server-side apply arrives here as a CREATE or an UPDATE. */}}
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions, customresourcedefinitions/status]
        operations: [CREATE, UPDATE]
      {{- /* A sidecar's account is Karpenter's, which creates a Lease of its own. */}}
      {{- if ne .Values.kind "Sidecar" }}
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        resources: [leases]
        operations: [CREATE]
      {{- end }}
      - apiGroups: [karpenter.sh]
        apiVersions: ["*"]
        resources: [nodeoverlays]
        operations: [CREATE]
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [configmaps]
        operations: [CREATE]
  matchConditions:
    - name: is-healer
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "healer.serviceAccount" . }}'
  validations:
    - expression: >-
        request.resource.resource != 'customresourcedefinitions' ||
        object.metadata.name in ['{{ include "healer.crds" . | fromJsonArray | join "', '" }}']
      message: healer may create and change only Karpenter's own CRDs
      reason: Forbidden
    {{- $crdChanges := (include "healer.healingNeeds" . | fromJson).crdChanges }}
    {{- if not (or (has "update" $crdChanges) (eq .Values.kind "Sidecar")) }}
    {{- /* Creating by an apply needs the right to patch, which must not reach a CRD that exists. */}}
    - expression: >-
        request.resource.resource != 'customresourcedefinitions' || request.operation == 'CREATE'
      message: healer may create a missing CRD, but not change one
      reason: Forbidden
    {{- end }}
    - expression: >-
        request.resource.resource != 'configmaps' ||
        object.metadata.name.matches('^healer-(state$|history$|departures($|-)|crd-|nodeclaims-)')
      message: healer may create only its own ConfigMaps
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'nodeoverlays' ||
        (object.metadata.name == 'healer-wake' && object.spec.requirements.size() == 1 &&
        object.spec.requirements[0].key == 'karpenter.sh/nodepool' && object.spec.requirements[0].operator == 'In' &&
        object.spec.requirements[0].values == ['healer_matches_no_pool'])
      message: healer may create only its own NodeOverlay, which matches nothing
      reason: Forbidden
    - expression: >-
        request.resource.resource != 'leases' ||
        object.metadata.name in ['healer-actor', 'healer-leader']
      message: healer may create only its own Leases
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "healer.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
