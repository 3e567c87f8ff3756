{{- if dig "enabled" true (.Values.admissionPolicy | default dict) }}
{{- $name := printf "%s.%s" (include "queuescaler.name" .) .Release.Namespace }}
{{- $cost := "controller.kubernetes.io/pod-deletion-cost" }}
{{- $leaving := "queuescaler.io/leaving" }}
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
    - name: ours
      expression: "['{{ $cost }}', '{{ $leaving }}']"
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
        && variables.before.all(key, key in variables.ours || key in variables.after)
        && variables.after.all(key, key in variables.ours
        || (key in variables.before && variables.before[key] == variables.after[key]))
      reason: Forbidden
      message: QueueScaler may change nothing on a pod but the annotations {{ $cost }} and {{ $leaving }}.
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
---
# Lets the operator lower a count first and evict afterwards, so that the evicted pod gets no replacement.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: leaving.{{ $name }}
  labels:
    {{- include "queuescaler.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [DELETE]
  matchConditions:
    - name: marked-by-the-operator
      expression: "'{{ $leaving }}' in oldObject.metadata.?annotations.orValue({})"
  # A workload's controller gives no propagation policy. kubectl, the garbage collector and a namespace's deletion do.
  validations:
    - expression: >-
        has(request.options.propagationPolicy)
        || has(oldObject.metadata.deletionTimestamp)
        || oldObject.status.phase in ['Succeeded', 'Failed']
      reason: Forbidden
      message: >-
        QueueScaler is about to evict this pod, with time for its job. If the pod stays, remove its annotation {{ $leaving }}.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: leaving.{{ $name }}
  labels:
    {{- include "queuescaler.labels" . | nindent 4 }}
spec:
  policyName: leaving.{{ $name }}
  validationActions: [Deny]
{{- end }}
