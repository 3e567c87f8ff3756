"""The QueueScaler resource, defined once: its spec, its status and the CRD made from them."""
