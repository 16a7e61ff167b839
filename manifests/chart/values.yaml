# docs/chart.md says what null does. `make manual` writes its tables from this file: `##` starts a
# table, and `# --` describes the value below it. A value in a comment has no default, or gets it
# from the templates.

## The collectors

# -- The number of pods of `run`.
replicaCount: 3
# -- The group that they join. Choose it before the first install.
group: kube-apiserver
# -- How many members should be live: `auto`, a number, or a range. `clusterWide` needs `auto`.
expected: auto
# -- More flags for `run`, such as `--watch-group=checkout`.
extraArgs: []
# -- More environment variables.
extraEnv: []
# There is no CPU limit, because throttling would delay renewals.
# -- Unless you set it, the memory limit is `256Mi`, or `512Mi` with `clusterWide`.
resources:
  requests: {cpu: 10m, memory: 96Mi}
podDisruptionBudget:
  # -- Add a PodDisruptionBudget.
  enabled: true
  # -- A number or a percentage.
  # maxUnavailable: 1
  # -- Use it in place of `maxUnavailable`.
  # minAvailable:
serviceAccount:
  # -- Create their ServiceAccount.
  create: true
  # -- Empty means the full name.
  name: ""
  # -- Its annotations.
  annotations: {}

## Optional parts

clusterWide:
  # -- Count and collect every group in the cluster, and post Events.
  enabled: false

injection:
  # -- Add the sidecar to pods that ask for it. A pod is not Ready while its sidecar restarts.
  enabled: false
  image:
    # -- The sidecar's image. Empty means `image.repository`.
    repository: ""
    # -- Empty means `image.tag`.
    tag: ""
    # -- Empty means `image.digest`, unless you set the repository or the tag.
    digest: ""
    # -- Empty means `image.pullPolicy`.
    pullPolicy: ""
  # This default is in the templates, so that `helm upgrade --reuse-values` gets it too.
  # -- For each sidecar.
  # resources: {requests: {cpu: 5m, memory: 48Mi}, limits: {memory: 128Mi}}
  # -- More flags for each sidecar.
  extraArgs: []

holderRole: {}
  # -- Install the role for members. It is on by default with `clusterWide` or `injection`.
  # enabled:

events:
  # -- Post Events about the members.
  enabled: false

apiservers:
  # -- Count the real apiservers. This cannot work on GKE Autopilot, which refuses a Role in
  # -- `kube-system`.
  enabled: false
  # -- How many there should be: a number or a range.
  expected: ""
  # -- The number of pods of `observe`.
  replicaCount: 2
  # -- Their extra flags.
  extraArgs: []
  # -- Their extra variables.
  extraEnv: []
  # -- Their resources.
  resources:
    requests: {cpu: 10m, memory: 80Mi}
    limits: {memory: 128Mi}

prometheus:
  podmonitor:
    # -- Add a PodMonitor, for the Prometheus Operator.
    enabled: false
    # -- The labels by which Prometheus selects it. kube-prometheus-stack needs `release`.
    labels: {}
    # -- The time between scrapes, up to `1m`.
    interval: 30s
    # -- Also scrape the sidecars.
    sidecars: true
  rules:
    # -- Add the alerts, as a PrometheusRule.
    enabled: false
    # -- The labels by which Prometheus selects it.
    labels: {}
    # -- The URL of your copy of `docs/alerts.md`.
    runbookUrl: ""

dashboard:
  # -- Add the dashboard, as a ConfigMap for Grafana's sidecar.
  enabled: false
  # -- Empty means the release's namespace.
  namespace: ""
  # -- The labels by which Grafana finds it.
  labels:
    grafana_dashboard: "1"
  # -- Its annotations.
  annotations: {}

networkPolicy:
  # -- Add a NetworkPolicy.
  enabled: false
  # -- By default, only the namespace `monitoring` can reach the metrics.
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    ports:
    - port: metrics
  # -- By default, only the ports of the API and of DNS are open.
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

flowSchema:
  # -- Give renewals their own priority level in the apiserver.
  enabled: false

## All pods and objects

image:
  # There is no published image. Build one with `make image`, and push it.
  # -- Your image, without its tag.
  repository: lease-identity
  # -- Empty means the chart's version. Put `"1.10"` in quotes.
  tag: ""
  # -- If set, it replaces the tag.
  digest: ""
  # -- As in a pod.
  pullPolicy: IfNotPresent
# -- As in a pod.
imagePullSecrets: []

# There is no runAsUser: OpenShift refuses a fixed one, and the image has a numeric user.
# -- The default fits the `restricted` Pod Security level.
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
# -- The same, for containers.
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# -- As in a pod.
priorityClassName: ""
# -- As in a pod.
nodeSelector: {}
# -- As in a pod.
tolerations: []
# -- A term with no `labelSelector` selects the pods of the same Deployment.
affinity: {}
# -- The same applies. Empty spreads the pods over the nodes.
topologySpreadConstraints: []

# -- Labels for every pod.
podLabels: {}
# -- Annotations for every pod.
podAnnotations: {}
# -- Labels for every object and pod.
customLabels: {}
# -- The full name. Empty means `RELEASE-lease-identity`, or `RELEASE` if that contains
# -- `lease-identity`.
fullnameOverride: ""
# -- Replaces `lease-identity` in the full name.
nameOverride: ""
rbac:
  # -- Create the roles and their bindings.
  create: true

## From a parent chart or a platform

# -- For the `condition` of a parent chart.
# enabled:
# -- Replaces the registry of every image.
# global.imageRegistry:
# -- Added to `imagePullSecrets`.
# global.imagePullSecrets:
# -- Rancher's registry, for a repository that names none.
# global.systemDefaultRegistry:
# -- The same.
# global.cattle.systemDefaultRegistry:
