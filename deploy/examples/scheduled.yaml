# Has ten pods ready before the weekday rush.
apiVersion: queuescaler.io/v1alpha1
kind: QueueScaler
metadata: {name: orders}
spec:
  scaleTargetRef: {name: order-worker}
  redis:
    url: redis://redis:6379
    streams: [{name: orders}, {name: refunds}]
    group: workers
  drainTime: 30s
  maxReplicas: 50
  schedules:
    - {cron: "45 7 * * MON-FRI", timeZone: Europe/Paris, duration: 2h, minReplicas: 10}
