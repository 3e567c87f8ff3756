{{- $labels := merge (include "queuescaler.labels" . | fromYaml) .Values.monitoring.labels }}
{{- $metadata := dict "name" (include "queuescaler.name" .) "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "queuescaler.selector" . | nindent 6 }}
  endpoints:
    # Keeps each series' namespace as its QueueScaler's, not the operator's.
    - {port: http, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  queuescaler.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
