# Pays for spare pods, so that the queue is nearly always empty.
apiVersion: queuescaler.io/v1alpha1
kind: QueueScaler
metadata: {name: notifications}
spec:
  scaleTargetRef: {kind: StatefulSet, name: notifier}
  redis:
    urlFrom: {name: redis, key: url}
    streams: [{name: notifications}]
    group: notifiers
  drainTime: 10s
  minReplicas: 2
  maxReplicas: 40
  targetUtilization: 65
  scaleDown: {delay: 5m}
