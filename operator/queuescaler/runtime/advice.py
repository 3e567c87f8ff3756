"""What each reason means, and what to do about it. `queuescaler explain` and docs/reasons.md both come from here."""

from queuescaler.scaling.decision import Reason, Trouble
from queuescaler.scaling.sample import Problem

MEANINGS: dict[Reason, str] = {
    Reason.STEADY: "The arrival rate sets the count.",
    Reason.DRAINING: "The backlog and its deadlines set the count.",
    Reason.LEARNING: "A pod's rate, or what the last growth bought, is not clear yet. The count grows by steps.",
    Reason.FEW_MESSAGES: "There are fewer messages than the sum asks for pods.",
    Reason.TARGET_UTILIZATION: "targetUtilization keeps spare pods.",
    Reason.HEADROOM: "A new pod would come too late for drainTime, so some are kept spare.",
    Reason.RESERVE: "Messages have been late, so spare pods are kept to meet onTimeTarget.",
    Reason.LONG_JOBS: "Each long job that runs, or is due, has a pod.",
    Reason.WAITING_FOR_IDLE: "Fewer pods would do, but one that is removed can't be given the time to finish its job.",
    Reason.HOLDING: "Fewer pods would do, but that has not been so for long enough.",
    Reason.WORKERS_STALLED: "Growth has stopped, because the ready pods finish nothing.",
    Reason.PODS_NOT_READY: "Growth has stopped, because the pods already asked for are not starting.",
    Reason.SCALING_INEFFECTIVE: "More pods did no more work, so the count is held at the best level seen.",
    Reason.MAX_STEP: "scaleUp.maxStep limits how many pods start at once.",
    Reason.FALLING_DUE: "Delayed jobs will be due by the time that a new pod has started.",
    Reason.UNSEEN_WORK: "Pods stay for work that can't be seen. The condition Measuring says what.",
    Reason.AWAKE: "One pod stays, because there is work or was a moment ago.",
    Reason.ASLEEP: "There is nothing to do, and minReplicas is 0.",
    Reason.UNMEASURED: "The queue can't be measured, so the count holds.",
    Reason.FALLBACK: "The queue, or part of it, can't be measured, so fallbackReplicas applies.",
    Reason.SCHEDULED: "A schedule sets the floor.",
    Reason.AT_MIN_REPLICAS: "minReplicas sets the floor.",
    Reason.AT_MAX_REPLICAS: "maxReplicas sets the ceiling.",
    Reason.PAUSED: "The annotation queuescaler.io/paused-replicas sets the count.",
}

NEXT_STEPS: dict[str, dict[str, str]] = {
    "Measuring": {
        Problem.REDIS_UNREACHABLE: "Check the address, and that a NetworkPolicy lets the operator's pods reach it.",
        Problem.AUTH_FAILED: "Check the user and password in the Secret, and the user's ACL (docs/redis.md).",
        Problem.SECRET_MISSING: "Create the Secret and its key, in the QueueScaler's namespace.",
        Problem.STREAM_MISSING: "Check the queue's name and the database. Workers or producers usually create it.",
        Problem.GROUP_MISSING: "Compare the group with what XINFO GROUPS lists. Workers usually create it.",
        Problem.WRONG_TYPE: "Name a key that is a stream. For a job library, use its own field in place of streams.",
        Problem.UNSUPPORTED_SERVER: "Use Valkey or Redis 7.0 (6.2 for a job library). Let a proxy pass the command.",
        "TooManyStreams": "Narrow the pattern, delete finished streams, or share them among several workloads.",
    },
    "Scaling": {
        "TargetMissing": "Create the workload, or correct scaleTargetRef.",
        "Conflict": "Delete the other scaler, or set mode: Advise.",
        "HpaFailing": "Delete the HPA by hand, or give the operator the right to delete it.",
        "ScaleRefused": "Check admission policies, and for a custom kind the chart's scalableResources.",
        "ApiFailing": "Check the API server, and the operator's rights in this namespace (docs/security.md).",
        "NoLeader": "Check the operator's rights on its Lease. On a slow API server, raise the chart's leaderElection.",
        "OperatorError": "Read the traceback in the leader's log, and please report it.",
        "TooManyQueueScalers": "Raise the chart's maxQueueScalers and the operator's memory limit.",
    },
    "KeepingUp": {
        Trouble.AT_MAX_REPLICAS: "Raise maxReplicas, or have producers slow down (docs/backpressure.md).",
        Trouble.SCALING_INEFFECTIVE: "Find what the workers wait for, such as a database. More pods won't help.",
        Trouble.WORKERS_STALLED: "If the workers hold messages, mend what their logs show, and restart them. "
        "If they hold none, have them read this queue and group.",
        Trouble.JOBS_FAILING: "Mend the error in the workers' logs. More pods would only fail jobs sooner.",
        Trouble.NOT_CONSUMED: "Check that the workers' command names this queue. If it does, restart them.",
        Trouble.RATE_LIMITED: "Raise the queue's limiter or global concurrency, or drainTime. More pods won't help.",
        Trouble.PREFETCHING: "Have workers read only what they can begin (docs/workers.md). More pods won't help.",
        Trouble.NOT_ACKNOWLEDGING: "Have workers call XACK, or read with NOACK. Pending entries grow without end.",
        Trouble.PODS_NOT_READY: "Mend what the message names. kubectl describe on the pods and the workload says more.",
        Trouble.MESSAGES_LOST: "If they were trimmed, raise the producers' MAXLEN above the largest backlog.",
        Trouble.BEHIND: "See kubectl queuescaler report, which names a change once the evidence shows a cause.",
    },
}
