from queuescaler.resource.queues import JobLibrary


class BullMq(JobLibrary):
    pass
