# Runs worker.py from the ConfigMap "worker". The operator's image has Python and queuescaler.backpressure, so it serves here too.
apiVersion: apps/v1
kind: Deployment
metadata: {name: email-worker}
spec:
  selector:
    matchLabels: {app: email-worker}
  template:
    metadata:
      labels: {app: email-worker}
    spec:
      containers:
        - name: worker
          image: ${IMAGE}
          imagePullPolicy: Never
          command: [python, /code/worker.py, "redis://redis:6379", emails, workers]
          volumeMounts: [{name: code, mountPath: /code}]
      volumes: [{name: code, configMap: {name: worker}}]
