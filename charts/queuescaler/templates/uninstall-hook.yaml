apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "queuescaler.name" . }}-wake
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "queuescaler.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  ttlSecondsAfterFinished: 60
  template:
    spec:
      {{- include "queuescaler.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: wake
          {{- include "queuescaler.container" . | nindent 10 }}
          args:
            - before-uninstall
            {{- include "queuescaler.arguments" . | nindent 12 }}
