# values.schema.json and docs/helm-values.md are generated from this file, by `make generate`.

# For an umbrella chart's `condition`. This chart does not read it.
enabled: true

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

# @schema {"items": {"type": "object", "additionalProperties": false, "required": ["apiGroup", "resource"], "properties": {"apiGroup": {"type": "string", "pattern": "^[a-z0-9.-]*$"}, "resource": {"type": "string", "pattern": "^[a-z0-9-]+$"}}}}
# Kinds to scale besides Deployments, StatefulSets, ReplicaSets and Argo Rollouts, each as {apiGroup, resource}, such as
# {apiGroup: apps.kruise.io, resource: clonesets}. Whoever can create a QueueScaler can then scale them.
scalableResources: []

admissionPolicy:
  # Policies that confine the operator's patches to pods, and hold a pod until it is evicted. Without them, it evicts none.
  enabled: true

# @schema {"minimum": 1}
# Newer QueueScalers past this many are refused, in their status. Above 1,000 it also raises the other limits in
# docs/operating.md. Raise the memory limit with it.
maxQueueScalers: 1000

# Log one JSON object a line.
jsonLogs: false

crds:
  # Install and upgrade the CRD with the chart. It is kept on uninstall, and so are your QueueScalers.
  enabled: true

externalMetrics:
  # Serve the external metrics API, unless another server has it. If not, the operator scales with no HPA.
  enabled: true
  # @schema {"minimum": 1024, "maximum": 65535}
  # The pods' HTTPS port, which the control plane must reach. GKE's private clusters let 10250 through. The Service
  # stays on 443.
  port: 10250

# @schema {"minimum": 1024, "maximum": 65535}
# The pods' plain HTTP port, for probes, /metrics and /pressure. The Service stays on 8080.
httpPort: 8080

# Use the nodes' network, where the control plane can't reach pod addresses. Each replica then needs a node of its own,
# with both ports free. The kubelet has 10250, so set externalMetrics.port too.
hostNetwork: false

leaderElection:
  # @schema {"pattern": "^([0-9]+([.][0-9]+)?(ms|s|m|h))+$"}
  # How long the Lease must go unrenewed before another replica takes it. Raise both times for a slow API server.
  leaseDuration: 15s
  # @schema {"pattern": "^([0-9]+([.][0-9]+)?(ms|s|m|h))+$"}
  # How long the leader goes on acting with no renewal. At least 5s, and shorter than leaseDuration.
  renewDeadline: 10s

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

# Replaces the default, which prefers to put the replicas on different nodes, and with hostNetwork requires it.
affinity: {}

# The requests suit about 100 QueueScalers, and the limit 1,000. docs/benchmarks.md has the measurements.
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
