# Runs no pod while there is nothing to do. The password is in a Secret.
apiVersion: queuescaler.io/v1alpha1
kind: QueueScaler
metadata: {name: reports}
spec:
  scaleTargetRef: {name: report-worker}
  redis:
    url: redis://redis:6379
    passwordFrom: {name: redis, key: password}
    streams: [{name: reports}]
    group: workers
  drainTime: 10m
  minReplicas: 0
  maxReplicas: 20
