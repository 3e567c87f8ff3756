"""Where a history comes from: the streams themselves, a recording, or counters in Prometheus."""
