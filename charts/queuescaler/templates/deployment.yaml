apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "queuescaler.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "queuescaler.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "queuescaler.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "queuescaler.pod" . | nindent 6 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "queuescaler.selector" . | nindent 20 }}
        {{- end }}
      containers:
        - name: operator
          {{- include "queuescaler.container" . | nindent 10 }}
          args:
            - operator
            {{- include "queuescaler.arguments" . | nindent 12 }}
            - --max-queuescalers={{ .Values.maxQueueScalers }}
            {{- if .Values.jsonLogs }}
            - --json-logs
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --certificates=provided
            {{- end }}
            {{- if not .Values.externalMetrics.enabled }}
            - --no-external-metrics
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            # Keeps answering until the Service has stopped sending requests here.
            preStop: {sleep: {seconds: 5}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # In memory, because private keys pass through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 32Mi}
