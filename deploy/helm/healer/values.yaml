# Deployment: a loop, with metrics. CronJob: one pass on a schedule.
# Sidecar: only the policy and the roles, for a container in Karpenter's own pod.
kind: Deployment

# While true, healer only reports, and its roles let it change none of your objects.
dryRun: true
# In a dry run: keep a history of what healer would have done, in ConfigMaps of its own, and notify.
# With false, its roles allow no write at all.
record: true

# healer's policy file. The roles follow it: a rule that does not heal gets no right to.
policy: {}

# No image is published. Build one from the Dockerfile and push it to your registry.
image:
  repository: karpenter-healer
  tag: ""                  # default: the chart's appVersion
  digest: ""               # wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

clusterName: ""            # default: found from Karpenter's Deployment or its machines' tags
karpenter:
  namespace: kube-system   # where Karpenter runs: for readLog, and for a `helm` CRD source to list Secrets
  # Lets `healer report` and `explain` in healer's pod quote Karpenter's log. The right covers every pod's log there.
  readLog: false
  serviceAccount: karpenter      # Sidecar only: gets healer's roles
  podLabels:                     # Sidecar only: selects the pods to scrape
    app.kubernetes.io/name: karpenter

aws:
  roleArn: ""              # IRSA
  podIdentity: false       # EKS Pod Identity; the association itself is made in EKS
  accountId: ""            # quoted. Credentials of any other account are not trusted
  regions: []              # beyond those of the cluster's nodes
azure:
  clientId: ""             # workload identity
  tenantId: ""             # default: the cluster's
  endpoint: ""             # Resource Manager, in a sovereign cloud
  resourceGroups: []       # SUBSCRIPTION/GROUP, beyond those of the cluster's nodes

# RBAC cannot limit `create` by name, so a ValidatingAdmissionPolicy does. It exists while healer may create anything.
admissionPolicy:
  enabled: true            # needs Kubernetes 1.30
  # With no admission policy, healing `missing-crd` means the right to create any CRD. The chart refuses unless told.
  allowAnyCrd: false

deployment:
  replicas: null           # default: 2 when healing; 1 in a dry run, where every replica would make every pass
  interval: 60s
  host: ""                 # every address, IPv4 and IPv6
  port: 8080
  statusPage: false        # serves the last report at /, with no login
cronJob:
  schedule: "*/5 * * * *"  # keep passes under 10 minutes apart, or healer forgets how long it has seen a fault
  suspend: false
  output: table            # the report in the pod's log: table or json
  deadlineSeconds: 600     # keep it above passTimeout
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3

passTimeout: 8m
logLevel: info
webhook:
  secretName: ""           # an existing Secret that holds the URL
  secretKey: url
otlp:
  endpoint: ""             # http/protobuf, such as http://collector.monitoring:4318

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  relabelings: []
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}
  alertLabels: {}          # added to every alert, for routing
  alerts: {}               # by name: enabled, for, expr, labels or annotations, as in {HealerDown: {for: 30m}}
  runbookUrl: ""           # where your people can read docs/runbook.md; each alert links to its section
dashboard:
  enabled: false           # a ConfigMap for Grafana's dashboard loader
  labels:
    grafana_dashboard: "1"
  annotations: {}          # such as grafana_folder
networkPolicy:
  enabled: false           # out: DNS, and TCP 443 and 6443. In: nothing
  scrapers: []             # NetworkPolicy peers that may reach the HTTP port
  extraEgress: []          # NetworkPolicy rules, as for an OTLP collector or a proxy

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 512Mi
priorityClassName: system-cluster-critical
avoidKarpenterNodes: true  # ignored once affinity.nodeAffinity is set
affinity: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
dnsPolicy: ClusterFirst    # Default keeps healer working while the cluster's DNS is down, but resolves no Service
serviceAccount:
  create: true             # false uses one that exists
  name: ""                 # default: the release's
  annotations: {}
commonLabels: {}           # on every object
podLabels: {}
podAnnotations: {}
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
