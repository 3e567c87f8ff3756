groups:
  - name: queuescaler
    rules:
      - alert: QueueScalerMessagesLate
        # onTimeTarget allows a share to be late. This fires when an hour has used 2% of a month's allowance, or six
        # hours 5%, and it still goes on. One or two late messages on a quiet queue wake no one.
        expr: >-
          (sum by (namespace, name) (rate(queuescaler_late_messages_total[1h]))
          > clamp_max(14.4 * max by (namespace, name) (queuescaler_allowed_late_ratio), 0.9)
          * sum by (namespace, name) (rate(queuescaler_started_messages_total[1h]))
          and sum by (namespace, name) (rate(queuescaler_late_messages_total[5m]))
          > clamp_max(14.4 * max by (namespace, name) (queuescaler_allowed_late_ratio), 0.9)
          * sum by (namespace, name) (rate(queuescaler_started_messages_total[5m]))
          or sum by (namespace, name) (rate(queuescaler_late_messages_total[6h]))
          > clamp_max(6 * max by (namespace, name) (queuescaler_allowed_late_ratio), 0.9)
          * sum by (namespace, name) (rate(queuescaler_started_messages_total[6h]))
          and sum by (namespace, name) (rate(queuescaler_late_messages_total[30m]))
          > clamp_max(6 * max by (namespace, name) (queuescaler_allowed_late_ratio), 0.9)
          * sum by (namespace, name) (rate(queuescaler_started_messages_total[30m])))
          and sum by (namespace, name) (increase(queuescaler_late_messages_total[6h])) >= 3
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Far more messages of {{ $labels.namespace }}/{{ $labels.name }} are late than its onTimeTarget allows."
      - alert: QueueScalerMessagesStuck
        # A message is counted as late only once it is begun, so a queue that has stopped needs an alert of its own.
        expr: >-
          max by (namespace, name) (queuescaler_drain_time_used_ratio) > 1
          unless sum by (namespace, name) (rate(queuescaler_late_messages_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Messages of {{ $labels.namespace }}/{{ $labels.name }} are past their drainTime, and are not being begun."
      - alert: QueueScalerBacklogGrowing
        # A queue that is short for its drain time may grow in peace.
        expr: >-
          max by (namespace, name) (deriv(queuescaler_waiting_messages[10m])) > 0
          and max by (namespace, name) (queuescaler_drain_time_used_ratio) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.namespace }}/{{ $labels.name }} keeps growing."
      - alert: QueueScalerAtMaxReplicas
        expr: max by (namespace, name) (queuescaler_condition{type="KeepingUp", reason="AtMaxReplicas"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} needs more than maxReplicas."
      - alert: QueueScalerScalingIneffective
        expr: max by (namespace, name) (queuescaler_condition{type="KeepingUp", reason=~"ScalingIneffective|Prefetching"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More pods don't help {{ $labels.namespace }}/{{ $labels.name }}."
      - alert: QueueScalerNotMeasuring
        expr: max by (namespace, name) (queuescaler_condition{type="Measuring", status="False"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The queue of {{ $labels.namespace }}/{{ $labels.name }} can't be measured."
      - alert: QueueScalerNotScaling
        expr: >-
          max by (namespace, name) (queuescaler_condition{type="Scaling", status!="True"}
          or queuescaler_condition{type="Measuring", reason="SecretMissing"})
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} is not being scaled. kubectl queuescaler explain says why."
      - alert: QueueScalerPodsNotReady
        expr: max by (namespace, name) (queuescaler_condition{type="KeepingUp", reason="PodsNotReady"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pods of {{ $labels.namespace }}/{{ $labels.name }} can't start, or keep crashing."
      - alert: QueueScalerMessagesLost
        expr: max by (namespace, name) (queuescaler_condition{type="KeepingUp", reason="MessagesLost"})
        labels: {severity: critical}
        annotations:
          summary: "Messages of {{ $labels.namespace }}/{{ $labels.name }} were trimmed before anyone read them."
      - alert: QueueScalerLeftPaused
        expr: max by (namespace, name) (queuescaler_condition{type="Scaling", reason="Paused"})
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} has been paused for hours."
      - alert: QueueScalerOperatorDown
        expr: absent(queuescaler_leader == 1)
        for: 20s  # a takeover needs no longer
        labels: {severity: critical}
        annotations:
          summary: No replica of the QueueScaler operator leads, so nothing is being scaled.
      - alert: QueueScalerOperatorBlind
        expr: max(queuescaler_watches_failing) > 0
        labels: {severity: critical}
        annotations:
          summary: The QueueScaler operator can't list what it serves. Its log names the namespace and the kind.
