apiVersion: v1
kind: Service
metadata:
  {{- include "queuescaler.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "queuescaler.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: http, port: 8080, targetPort: http}
