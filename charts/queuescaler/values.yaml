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

crds:
  # Install and upgrade the CRD with the chart. It is kept on uninstall, and so are your QueueScalers.
  enabled: true

externalMetrics:
  # Serve the external metrics API, unless another server has it. If not, the operator scales with no HPA.
  enabled: true

# The operator's container resources.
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
