{{- $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
{{- range $role, $allowed := $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "queuescaler.clusterName" $ }}:{{ $role }}
  labels:
    {{- include "queuescaler.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [queuescaler.io]
    resources: [queuescalers]
    verbs: {{ toJson $allowed }}
{{- end }}
