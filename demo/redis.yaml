# The placeholders are filled in by the demo and by the tests.
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: redis
          image: ${REDIS_IMAGE}
          imagePullPolicy: Never
          command: [redis-server, --protected-mode, "no", --appendonly, "yes", --dir, /data]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  type: NodePort
  selector: {app: redis}
  ports: [{port: 6379, nodePort: ${NODE_PORT}}]
