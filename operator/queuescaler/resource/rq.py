from queuescaler.resource.queues import JobLibrary


class Rq(JobLibrary):
    pass
