# values.schema.json and docs/helm-values.md are generated from this file, by `make generate`.

image:
  # Where you pushed the image. None is published yet.
  repository: localhost/queuescaler
  # The chart's appVersion if empty.
  tag: ""
  # @schema {"enum": ["Always", "IfNotPresent", "Never"]}
  # As for any container.
  pullPolicy: IfNotPresent

# Secrets for a private registry, each as {name: ...}.
imagePullSecrets: []

# @schema {"minimum": 1}
# One leads, and all answer the metrics API.
replicas: 2

# @schema {"items": {"type": "string"}}
# Serve only these namespaces, and have no rights in others. All, if empty.
watchNamespaces: []

# @schema {"minimum": 1}
# Newer QueueScalers past this many are refused, in their status. Raise the memory limit with it.
maxQueueScalers: 2000

# Log one JSON object a line.
jsonLogs: false

crds:
  # Install and upgrade the CRD with the chart. It is kept on uninstall, and so are your QueueScalers.
  enabled: true

externalMetrics:
  # Serve the external metrics API, unless another server has it. If not, the operator scales with no HPA.
  enabled: true

certManager:
  # Have cert-manager issue the serving certificate. If not, the operator does.
  enabled: false
  # The issuer, as {name, kind}. It must put ca.crt in the Secret. If empty, the chart makes a private CA.
  issuerRef: {}

monitoring:
  # A ServiceMonitor, for the Prometheus Operator.
  serviceMonitor: false
  # A PrometheusRule with the alerts.
  alerts: false
  # A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
  dashboard: false
  # Extra labels for these three, such as the one that your Prometheus selects by.
  labels: {}

podDisruptionBudget:
  # Let evictions take only one replica at a time.
  enabled: true

# Replaces the default, which prefers to put the replicas on different nodes.
affinity: {}

# The requests suit about 100 QueueScalers, and the limit 2,000. docs/benchmarks.md has the measurements.
# @schema {"additionalProperties": true}
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 384Mi}

# Extra annotations for the operator's pods.
podAnnotations: {}

# Extra labels for the operator's pods.
podLabels: {}

# As for any pod.
nodeSelector: {}

# As for any pod.
tolerations: []

# As for any pod.
priorityClassName: ""
