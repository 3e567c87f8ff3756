{{- if and .Values.externalMetrics.enabled (not .Values.certManager.enabled) }}
# The operator fills it. Making it here spares the operator the right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "queuescaler.name" . }}-tls
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "queuescaler.labels" . | nindent 4 }}
{{- end }}
