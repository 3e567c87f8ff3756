from queuescaler.resource.queues import JobLibrary


class Celery(JobLibrary):
    pass
