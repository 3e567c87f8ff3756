{{- /* Values that 0.1.0 did not have need a default in the templates too, for `helm upgrade --reuse-values`. */ -}}
{{- $https := int (.Values.externalMetrics.port | default 10250) }}
{{- $http := int (.Values.httpPort | default 8080) }}
{{- if eq $https $http }}
{{- fail "externalMetrics.port and httpPort must differ." }}
{{- end }}
{{- range $value, $port := dict "externalMetrics.port" $https "httpPort" $http }}
{{- if and $.Values.hostNetwork (eq $port 10250) }}
{{- fail (printf "With hostNetwork, port 10250 is the kubelet's. Set %s to one that is free on the nodes." $value) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "queuescaler.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new pod may have no node to go to until an old one has given up its ports.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0}
    {{- end }}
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
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else if .Values.hostNetwork }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "queuescaler.selector" . | nindent 18 }}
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
            - --https-port={{ $https }}
            - --http-port={{ $http }}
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
            - {name: https, containerPort: {{ $https }}}
            - {name: http, containerPort: {{ $http }}}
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
