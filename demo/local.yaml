apiVersion: queuescaler.io/v1alpha1
kind: QueueScaler
metadata: {name: emails}
spec:
  scaleTargetRef: {name: email-worker}  # required, and not used with no cluster
  redis:
    url: redis://127.0.0.1:6379
    streams: [{name: emails}]
    group: workers
  drainTime: 15s
  maxReplicas: 20
  workers: {startupTime: 2s}
