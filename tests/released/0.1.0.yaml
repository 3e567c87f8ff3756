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
  waiting: 304
  inFlight: 2
  abandoned: 0
  oldestAgeSeconds: 15.3
  oldestAge: 15s
  streams:
  - {name: emails, group: workers, waiting: 152, inFlight: 1, oldestAgeSeconds: 15.3}
  - {name: texts, group: workers, waiting: 152, inFlight: 1, oldestAgeSeconds: 15.3}
  arrivalRate: 19.8
  serviceRate: 3.31
  pressure: {state: shed, retryAfterSeconds: 10, expectedWaitSeconds: 45.9}
  lastSampleTime: '2027-01-01T06:04:02Z'
  reason: AtMaxReplicas
  message: (19.8/s arriving + 304 waiting / 40s) / 3.31/s a pod = 8.28 pods, so 9. 898 messages must start within 38s, with
    2 pods ready and 30s for a start, so 27. maxReplicas is lower, so 2.
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'True', reason: Ready, message: The queue is measured and the target is found., lastTransitionTime: '2027-01-01T06:03:39Z',
    observedGeneration: 1}
  - {type: Measuring, status: 'True', reason: Measuring, message: The queue is being sampled., lastTransitionTime: '2027-01-01T06:03:39Z',
    observedGeneration: 1}
  - {type: Scaling, status: 'True', reason: Scaling, message: The HPA queuescaler-emails follows the decision., lastTransitionTime: '2027-01-01T06:03:39Z',
    observedGeneration: 1}
  - {type: KeepingUp, status: 'False', reason: AtMaxReplicas, message: The queue needs more than maxReplicas (2)., lastTransitionTime: '2027-01-01T06:03:46Z',
    observedGeneration: 1}
