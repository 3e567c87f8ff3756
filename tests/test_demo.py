import json

from demo.show import STREAM, summary


def test_the_summary_counts_messages_that_were_finished_and_then_trimmed(server):
    for waited in (1, 2, 70):
        server.client.xadd(STREAM, {"seconds": 0}, maxlen=1, approximate=False)
        server.client.rpush(f"{STREAM}:done", json.dumps({"waited": waited}))

    assert "3 of 3 messages were processed. 1 waited longer" in summary(server.url, [1, 2, 1], 60)
