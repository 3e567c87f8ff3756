apiVersion: queuescaler.io/v1alpha1
kind: QueueScaler
metadata: {name: emails}
spec:
  scaleTargetRef: {name: worker}
  redis:
    url: redis://redis
    streams:
    - {name: emails}
    - {name: texts}
    group: workers
  drainTime: 10s
  maxReplicas: 2
status:
  desiredReplicas: 2
  currentReplicas: 2
  readyReplicas: 2
  waiting: 286
  inFlight: 2
  abandoned: 0
  oldestAgeSeconds: 14.5
  oldestAge: 14s
  onTimePercent: 68.05
  lastHour:
  - {since: '2027-01-01T06:04:05Z', started: 144, late: 46}
  streams:
  - name: emails
    group: workers
    waiting: 143
    inFlight: 1
    oldestAgeSeconds: 14.5
    onTimePercent: 68.05
    lastHour:
    - {since: '2027-01-01T06:04:05Z', started: 72, late: 23}
    pressure: {state: shed, retryAfterSeconds: 10, expectedWaitSeconds: 43.3}
  - name: texts
    group: workers
    waiting: 143
    inFlight: 1
    oldestAgeSeconds: 14.5
    onTimePercent: 68.05
    lastHour:
    - {since: '2027-01-01T06:04:05Z', started: 72, late: 23}
    pressure: {state: shed, retryAfterSeconds: 10, expectedWaitSeconds: 43.3}
  arrivalRate: 19.7
  serviceRate: 3.3
  pressure: {state: shed, retryAfterSeconds: 10, expectedWaitSeconds: 43.3}
  lastSampleTime: '2027-01-01T06:04:25Z'
  reason: AtMaxReplicas
  message: (19.7/s arriving + 286 waiting / 40s) / 3.3/s a pod = 8.14 pods, so 9. A pod may do 3.41/s, which makes it 7.87,
    and 2 are there, so 8. 878 messages must begin within 45s, which takes 257 pod-seconds at 3.41/s a pod. The 2 there can
    give 90, and each new pod 15, so 14. maxReplicas is lower, so 2.
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'True', reason: Ready, message: The queue is measured and the target is found., lastTransitionTime: '2027-01-01T06:04:03Z',
    observedGeneration: 1}
  - {type: Measuring, status: 'True', reason: Measuring, message: The queue is being sampled., lastTransitionTime: '2027-01-01T06:04:03Z',
    observedGeneration: 1}
  - {type: Scaling, status: 'True', reason: Scaling, message: The HPA queuescaler-emails follows the decision., lastTransitionTime: '2027-01-01T06:04:03Z',
    observedGeneration: 1}
  - {type: KeepingUp, status: 'False', reason: AtMaxReplicas, message: The queue needs more than maxReplicas (2)., lastTransitionTime: '2027-01-01T06:04:09Z',
    observedGeneration: 1}
