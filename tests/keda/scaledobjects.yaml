# A variety of ScaledObjects, all of which convert. Every credential here contains "hunter2".
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: minimal}
spec:
  scaleTargetRef: {name: minimal-worker}
  triggers:
    - type: redis-streams
      metadata: {address: "redis.data.svc:6379", stream: jobs, consumerGroup: workers}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: emails
  labels: {team: growth}
  annotations:
    autoscaling.keda.sh/paused-replicas: "3"
    kubectl.kubernetes.io/last-applied-configuration: '{"password": "hunter2-applied"}'
spec:
  scaleTargetRef: {name: email-worker}
  pollingInterval: 30
  cooldownPeriod: 120
  idleReplicaCount: 0
  minReplicaCount: 2
  maxReplicaCount: 20
  fallback: {failureThreshold: 3, replicas: 4}
  advanced:
    restoreToOriginalReplicaCount: true
    horizontalPodAutoscalerConfig:
      behavior: {scaleDown: {stabilizationWindowSeconds: 600}}
  triggers:
    - type: redis-streams
      metadata: &emails
        host: cache.example.com
        port: "6380"
        databaseIndex: "2"
        stream: emails
        consumerGroup: senders
        lagCount: "10"
        activationLagCount: "3"
      authenticationRef: {name: mutual-tls}
    - type: redis-streams
      metadata: {<<: *emails, stream: "emails:retry", consumerGroup: retriers}
      authenticationRef: {name: mutual-tls}
    - type: cron
      metadata: {timezone: Europe/Paris, start: 30 8 * * 1-5, end: 0 18 * * 1-5, desiredReplicas: "6"}
    - type: cpu
      metricType: Utilization
      metadata: {value: "70"}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: mutual-tls}
spec:
  secretTargetRef:
    - {parameter: username, name: redis, key: username}
    - {parameter: password, name: redis, key: password}
    - {parameter: tls, name: redis-tls, key: tls}
    - {parameter: ca, name: redis-tls, key: ca.crt}
    - {parameter: cert, name: redis-tls, key: tls.crt}
    - {parameter: key, name: redis-tls, key: tls.key}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: thumbnails}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: thumbnailer, envSourceContainerName: worker}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: redis-sentinel-streams
      metadata:
        hostsFromEnv: SENTINEL_HOSTS
        portsFromEnv: SENTINEL_PORTS
        sentinelMasterFromEnv: SENTINEL_MASTER
        sentinelPasswordFromEnv: SENTINEL_PASSWORD
        passwordFromEnv: REDIS_PASSWORD
        stream: "y"
        consumerGroup: "1e3"
    - type: cron
      metadata: {timezone: Asia/Seoul, start: 0 18 * * MON-FRI, end: 0 8 * * MON-FRI, desiredReplicas: "50"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: thumbnailer}
spec:
  template:
    spec:
      containers:
        - name: proxy
        - name: worker
          envFrom: [{configMapRef: {name: sentinels}, prefix: SENTINEL_}]
          env:
            - {name: SENTINEL_PASSWORD, value: hunter2-env}
            - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: redis, key: password}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sentinels}
data: {HOSTS: "s0.sentinel, s1.sentinel", PORTS: "26379, 26380", MASTER: main}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: orders}
spec:
  scaleTargetRef: {name: order-worker}
  maxReplicaCount: 40
  triggers:
    - type: redis-cluster-streams
      metadata: {addresses: "n0.redis.data:6379, n1.redis.data:6379", enableTLS: "true", stream: "{주문}:new", consumerGroup: workers}
      authenticationRef: {name: shared, kind: ClusterTriggerAuthentication}
---
apiVersion: keda.sh/v1alpha1
kind: ClusterTriggerAuthentication
metadata: {name: shared}
spec:
  secretTargetRef: [{parameter: password, name: shared-redis, key: password}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: reports-whose-name-is-far-longer-than-the-sixty-three-characters-of-a-label}
spec:
  scaleTargetRef: {name: report-worker}
  triggers:
    - type: redis-streams
      metadata: {address: "rediss://app:hunter2-url@redis:6380/3", stream: reports, consumerGroup: workers}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: invoices}
spec:
  scaleTargetRef: {name: invoice-worker}
  triggers:
    - type: redis-streams
      metadata: {stream: invoices, consumerGroup: workers}
      authenticationRef: {name: invoices}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: invoices}
spec:
  secretTargetRef: [{parameter: address, name: invoices, key: address}]
  hashiCorpVault:
    credential: {token: hunter2-vault}
    secrets: [{parameter: password, key: password, path: secret/data/redis}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: video}
spec:
  scaleTargetRef: {name: video-worker}
  triggers:
    - type: redis-cluster
      metadata: {addresses: "n0.redis.data:6379", listName: "{media}:video:wait", listLength: "4"}
    - type: redis-cluster
      metadata: {addresses: "n0.redis.data:6379", listName: "{media}:video:active", activationListLength: "1"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: billing}
spec:
  scaleTargetRef: {name: billing-worker}
  triggers:
    - type: redis
      metadata: {address: "broker.data:6379", databaseIndex: "1", listName: celery}
    - type: redis
      metadata: {address: "broker.data:6379", databaseIndex: "1", listName: billing}
    - type: redis
      metadata: {address: "broker.data:6379", databaseIndex: "1", listName: "billing\x06\x163"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: billing-worker}
spec:
  template:
    spec:
      containers:
        - name: worker
          command: [celery, --broker, "redis://:hunter2-command@broker.data/1", worker, -Q, "celery,billing"]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: exports}
spec:
  scaleTargetRef: {name: export-worker}
  triggers:
    - type: redis-sentinel
      metadata: {addresses: "s0.sentinel:26379", sentinelMaster: main, password: hunter2-list, listName: "rq:queue:exports"}
