# docs/chart.md explains these values, and what null does.

image:
  # There is no published image. Build one with `make image`, and push it.
  repository: lease-identity
  # Empty means the chart's appVersion.
  tag: ""
  # If set, this is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 3
# The group that these pods join. Choose it before the first install.
group: kube-apiserver
# How many members should be live: auto, a number, or a range such as 2-10.
# With --watch-group, a number or a range is for the watched groups. clusterWide needs auto.
expected: auto
# More flags and variables for `run`, such as --watch-group=checkout or --log-format=json.
extraArgs: []
extraEnv: []

# Count and collect every group in the cluster, and post Events. Needs Kubernetes 1.30.
clusterWide:
  enabled: false

# Add the sidecar to each pod that has the label lease-identity/inject: "true". See docs/injection.md.
injection:
  enabled: false
  # What is empty here comes from `image`.
  image:
    repository: ""
    tag: ""
    digest: ""
    pullPolicy: ""
  # The defaults are in the templates, so that `helm upgrade --reuse-values` gets them too.
  # resources:
  #   requests: {cpu: 5m, memory: 48Mi}
  #   limits: {memory: 128Mi}
  # More flags for `hold`, in every sidecar.
  extraArgs: []

# The ClusterRole lease-identity-holder, which lets a pod change only its own Lease.
# Unless you set holderRole.enabled, it is installed with clusterWide or injection.
holderRole: {}

# Post Kubernetes Events about the members. clusterWide includes this.
events:
  enabled: false

# Count the cluster's real kube-apiservers, read-only.
apiservers:
  enabled: false
  replicaCount: 2
  # How many apiservers the cluster should have: a number or a range. Empty means unknown.
  expected: ""
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 10m, memory: 80Mi}
    limits: {memory: 128Mi}

# These need the Prometheus Operator. kube-prometheus-stack selects both by the label `release`.
prometheus:
  podmonitor:
    enabled: false
    labels: {}
    interval: 30s
    # Also scrape the port lease-metrics of pods that have the label lease-identity/group.
    sidecars: true
  # The rules cover every group that a Prometheus scrapes, so enable them in only one release.
  rules:
    enabled: false
    labels: {}
    # The address at which your on-call team can read docs/alerts.md.
    runbookUrl: ""

# The Grafana dashboard, as a ConfigMap for Grafana's sidecar to load.
dashboard:
  enabled: false
  # Empty means the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    ports:
    - port: metrics
  egress:
  # The API server.
  - ports:
    - port: 443
    - port: 6443
  # DNS. Its pods listen on 5353 on OpenShift, and on 8053 on Gardener.
  - ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
    - {port: 5353, protocol: UDP}
    - {port: 5353, protocol: TCP}
    - {port: 8053, protocol: UDP}
    - {port: 8053, protocol: TCP}

# A separate priority level in the API server for renewals. Needs Kubernetes 1.29.
flowSchema:
  enabled: false

podDisruptionBudget:
  enabled: true
  # Set minAvailable or maxUnavailable. With neither, maxUnavailable is 1.

rbac:
  create: true
serviceAccount:
  create: true
  # Empty means the full name.
  name: ""
  annotations: {}

# Empty means RELEASE-lease-identity, or RELEASE if that contains lease-identity.
fullnameOverride: ""
# Replaces lease-identity in that name, but not in the labels.
nameOverride: ""
# For every object and pod.
customLabels: {}
podLabels: {}
podAnnotations: {}

# There is no CPU limit, because throttling would delay renewals.
# Unless you set limits.memory, it is 256Mi, or 512Mi with clusterWide. Set it if you request more.
resources:
  requests: {cpu: 10m, memory: 96Mi}

# There is no runAsUser: OpenShift refuses a fixed one, and the image has a numeric user.
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

priorityClassName: ""
nodeSelector: {}
tolerations: []
# In these two, a term without a labelSelector selects the pods of the same Deployment.
affinity: {}
# Empty means one pod on each node, if there are enough nodes.
topologySpreadConstraints: []
