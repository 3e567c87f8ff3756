{{- define "queuescaler.name" -}}
{{- if contains "queuescaler" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name | trunc 40 }}-queuescaler{{ end }}
{{- end }}

{{/* For objects that are not in the release's namespace. */}}
{{- define "queuescaler.clusterName" -}}
{{ .Release.Namespace }}:{{ include "queuescaler.name" . }}
{{- end }}

{{- define "queuescaler.selector" -}}
app.kubernetes.io/name: queuescaler
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "queuescaler.labels" -}}
{{ include "queuescaler.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "queuescaler.metadata" -}}
name: {{ include "queuescaler.name" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "queuescaler.labels" . | nindent 2 }}
{{- end }}

{{- define "queuescaler.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "queuescaler.name" . }}
    namespace: {{ .Release.Namespace }}
{{- end }}

{{- define "queuescaler.arguments" -}}
- --namespace={{ .Release.Namespace }}
- --name={{ include "queuescaler.name" . }}
- --lease-duration={{ (.Values.leaderElection).leaseDuration | default "15s" }}
- --renew-deadline={{ (.Values.leaderElection).renewDeadline | default "10s" }}
{{- range .Values.watchNamespaces | uniq }}
- --watch-namespace={{ . }}
{{- end }}
{{- end }}

{{- define "queuescaler.pod" -}}
serviceAccountName: {{ include "queuescaler.name" . }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "queuescaler.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
