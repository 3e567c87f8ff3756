apiVersion: queuescaler.io/v1alpha1
kind: QueueScaler
metadata: {name: emails}
spec:
  scaleTargetRef: {name: email-worker}
  redis:
    url: redis://redis:6379
    streams: [{name: emails}]
    group: workers
  drainTime: 60s
  maxReplicas: 50
