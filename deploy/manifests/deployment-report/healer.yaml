# Made from the Helm chart by deploy/render. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: healer
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: healer
    app.kubernetes.io/name: healer
    app.kubernetes.io/version: 0.3.0
  name: healer.healer.healer
rules:
- apiGroups:
  - ''
  resourceNames:
  - kube-system
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - healer-state
  resources:
  - configmaps
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - list
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - get
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - list
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - list
- apiGroups:
  - karpenter.sh
  resources:
  - nodeoverlays
  verbs:
  - list
- apiGroups:
  - karpenter.k8s.aws
  resources:
  - ec2nodeclasses
  verbs:
  - list
- apiGroups:
  - karpenter.azure.com
  resources:
  - aksnodeclasses
  verbs:
  - list
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - capacitybuffers
  verbs:
  - list
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - karpenter-leader-election
  resources:
  - leases
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - storage.k8s.io
  resources:
  - volumeattachments
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - persistentvolumes
  verbs:
  - list
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - nodepools.karpenter.sh
  - nodeclaims.karpenter.sh
  - ec2nodeclasses.karpenter.k8s.aws
  - aksnodeclasses.karpenter.azure.com
  - nodeoverlays.karpenter.sh
  - capacitybuffers.autoscaling.x-k8s.io
  - nodeclasses.eks.amazonaws.com
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - list
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - volumeattachments
  verbs:
  - watch
- apiGroups:
  - ''
  resources:
  - persistentvolumes
  verbs:
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: healer
    app.kubernetes.io/name: healer
    app.kubernetes.io/version: 0.3.0
  name: healer.healer.healer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: healer.healer.healer
subjects:
- kind: ServiceAccount
  name: healer
  namespace: healer
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: healer-policy
  namespace: healer
  labels:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
    app.kubernetes.io/version: 0.3.0
data:
  installation.json: '{"dryRun":true}'
  policy.yaml: |
    version: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: healer
  namespace: healer
  labels:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 1
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: healer
      app.kubernetes.io/instance: healer
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: healer
        app.kubernetes.io/name: healer
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: healer
      restartPolicy: Always
      terminationGracePeriodSeconds: 60
      enableServiceLinks: false
      dnsPolicy: ClusterFirst
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: karpenter.sh/nodepool
                operator: DoesNotExist
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - key: CriticalAddonsOnly
        operator: Exists
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: healer
            app.kubernetes.io/instance: healer
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: healer
            app.kubernetes.io/instance: healer
      containers:
      - name: healer
        image: karpenter-healer:0.3.0
        imagePullPolicy: IfNotPresent
        args:
        - run
        - --dry-run
        - --record
        env:
        - name: HEALER_NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: HEALER_INTERVAL
          value: 60s
        - name: HEALER_LISTEN
          value: :8080
        - name: HEALER_LOG_LEVEL
          value: info
        - name: HEALER_PASS_TIMEOUT
          value: 8m
        - name: HEALER_POLICY
          value: /etc/healer/policy/policy.yaml
        ports:
        - name: healer-http
          containerPort: 8080
        startupProbe:
          httpGet:
            path: /healthz
            port: healer-http
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: healer-http
          periodSeconds: 20
          timeoutSeconds: 10
        readinessProbe:
          httpGet:
            path: /readyz
            port: healer-http
          periodSeconds: 10
          timeoutSeconds: 10
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: policy
          mountPath: /etc/healer/policy
          readOnly: true
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: policy
        configMap:
          name: healer-policy
      - name: tmp
        emptyDir:
          sizeLimit: 64Mi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: healer
  namespace: healer
  labels:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
    app.kubernetes.io/version: 0.3.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: healer
      app.kubernetes.io/instance: healer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: healer
    app.kubernetes.io/name: healer
    app.kubernetes.io/version: 0.3.0
  name: healer.healer.healer
  namespace: healer
rules:
- apiGroups:
  - ''
  resourceNames:
  - healer-state
  - healer-crd-nodepools
  - healer-crd-nodeclaims
  - healer-crd-nodeoverlays
  - healer-crd-ec2nodeclasses
  - healer-crd-aksnodeclasses
  - healer-crd-capacitybuffers
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - healer-history
  - healer-departures
  - healer-departures-0
  - healer-departures-1
  - healer-departures-2
  - healer-departures-3
  - healer-departures-4
  - healer-departures-5
  - healer-departures-6
  - healer-departures-7
  - healer-departures-8
  - healer-departures-9
  - healer-departures-10
  - healer-departures-11
  - healer-departures-12
  - healer-departures-13
  - healer-departures-14
  - healer-departures-15
  - healer-departures-16
  - healer-departures-17
  - healer-departures-18
  - healer-departures-19
  - healer-departures-20
  - healer-departures-21
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - healer-actor
  - healer-leader
  resources:
  - leases
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - healer-state
  - healer-history
  - healer-departures
  - healer-departures-0
  - healer-departures-1
  - healer-departures-2
  - healer-departures-3
  - healer-departures-4
  - healer-departures-5
  - healer-departures-6
  - healer-departures-7
  - healer-departures-8
  - healer-departures-9
  - healer-departures-10
  - healer-departures-11
  - healer-departures-12
  - healer-departures-13
  - healer-departures-14
  - healer-departures-15
  - healer-departures-16
  - healer-departures-17
  - healer-departures-18
  - healer-departures-19
  - healer-departures-20
  - healer-departures-21
  resources:
  - configmaps
  verbs:
  - update
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: healer
    app.kubernetes.io/name: healer
    app.kubernetes.io/version: 0.3.0
  name: healer.healer.healer
  namespace: kube-node-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: healer
    app.kubernetes.io/name: healer
    app.kubernetes.io/version: 0.3.0
  name: healer.healer.healer
  namespace: healer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: healer.healer.healer
subjects:
- kind: ServiceAccount
  name: healer
  namespace: healer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: healer
    app.kubernetes.io/name: healer
    app.kubernetes.io/version: 0.3.0
  name: healer.healer.healer
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: healer.healer.healer
subjects:
- kind: ServiceAccount
  name: healer
  namespace: healer
---
apiVersion: v1
kind: Service
metadata:
  name: healer
  namespace: healer
  labels:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
    app.kubernetes.io/version: 0.3.0
spec:
  selector:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
  ports:
  - name: http
    port: 8080
    targetPort: healer-http
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: healer
  namespace: healer
  labels:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
    app.kubernetes.io/version: 0.3.0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: healer.healer.healer
  labels:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apiextensions.k8s.io
      apiVersions:
      - '*'
      resources:
      - customresourcedefinitions
      - customresourcedefinitions/status
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - '*'
      resources:
      - leases
      operations:
      - CREATE
    - apiGroups:
      - karpenter.sh
      apiVersions:
      - '*'
      resources:
      - nodeoverlays
      operations:
      - CREATE
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - configmaps
      operations:
      - CREATE
  matchConditions:
  - name: is-healer
    expression: request.userInfo.username == 'system:serviceaccount:healer:healer'
  validations:
  - expression: request.resource.resource != 'customresourcedefinitions' || object.metadata.name in ['nodepools.karpenter.sh',
      'nodeclaims.karpenter.sh', 'nodeoverlays.karpenter.sh', 'ec2nodeclasses.karpenter.k8s.aws', 'aksnodeclasses.karpenter.azure.com',
      'capacitybuffers.autoscaling.x-k8s.io']
    message: healer may create and change only Karpenter's own CRDs
    reason: Forbidden
  - expression: request.resource.resource != 'customresourcedefinitions' || request.operation == 'CREATE'
    message: healer may create a missing CRD, but not change one
    reason: Forbidden
  - expression: request.resource.resource != 'configmaps' || object.metadata.name.matches('^healer-(state$|history$|departures($|-)|crd-|nodeclaims-)')
    message: healer may create only its own ConfigMaps
    reason: Forbidden
  - expression: request.resource.resource != 'nodeoverlays' || (object.metadata.name == 'healer-wake' && object.spec.requirements.size()
      == 1 && object.spec.requirements[0].key == 'karpenter.sh/nodepool' && object.spec.requirements[0].operator == 'In' &&
      object.spec.requirements[0].values == ['healer_matches_no_pool'])
    message: healer may create only its own NodeOverlay, which matches nothing
    reason: Forbidden
  - expression: request.resource.resource != 'leases' || object.metadata.name in ['healer-actor', 'healer-leader']
    message: healer may create only its own Leases
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: healer.healer.healer
  labels:
    app.kubernetes.io/name: healer
    app.kubernetes.io/instance: healer
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: healer.healer.healer
  validationActions:
  - Deny
