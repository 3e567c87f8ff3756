{{- if dig "enabled" true (.Values.admissionPolicy | default dict) }}
{{- $name := printf "%s.%s" (include "queuescaler.name" .) .Release.Namespace }}
{{- $cost := "controller.kubernetes.io/pod-deletion-cost" }}
# RBAC can't confine a patch to one field, and a patch to a pod's image runs any code with that pod's rights.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "queuescaler.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "queuescaler.name" . }}'
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  # Field by field, because every patch changes metadata.managedFields. The API server itself guards the rest of the
  # metadata, and the status.
  validations:
    - expression: >-
        object.spec == oldObject.spec
        && object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})
        && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
        && object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
        && object.metadata.?generateName.orValue('') == oldObject.metadata.?generateName.orValue('')
        && variables.before.all(key, key == '{{ $cost }}' || key in variables.after)
        && variables.after.all(key, key == '{{ $cost }}'
        || (key in variables.before && variables.before[key] == variables.after[key]))
      reason: Forbidden
      message: QueueScaler may change nothing on a pod but the annotation {{ $cost }}.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "queuescaler.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
