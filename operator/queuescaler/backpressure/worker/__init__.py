"""Hands a stream's messages to the user's function. Start at `dispatcher`, which is the loop behind `worker`.

Taking a message   intake, leases
Running it         concurrency, handler
If it fails        retries, breaker
When it is over    outcomes

All of them speak to the consumer group through `group`.
"""
