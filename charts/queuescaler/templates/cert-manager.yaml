{{- if and .Values.externalMetrics.enabled .Values.certManager.enabled }}
{{- $name := include "queuescaler.name" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "queuescaler.metadata" . | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toJson }}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-self-signed, namespace: {{ .Release.Namespace }}}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-ca, namespace: {{ .Release.Namespace }}}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  duration: 87600h
  secretName: {{ $name }}-ca
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-ca, namespace: {{ .Release.Namespace }}}
spec: {ca: {secretName: {{ $name }}-ca}}
{{- end }}
{{- end }}
