"""Whatever is done to a stream, the sampler agrees with a count of every entry."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from queuescaler.queues.streams import waiting
from tests.support.streams import add, create, sampling, take

counts = st.integers(1, 30)
places = st.floats(0, 1, exclude_max=True)


class Operations(RuleBasedStateMachine):
    def __init__(self, server):
        super().__init__()
        self.client, self.runner, self.stack = server.client, asyncio.Runner(), AsyncExitStack()
        self.make_anew()
        self.sampler = self.runner.run(self.stack.enter_async_context(sampling(server.url)))

    def teardown(self):
        self.runner.run(self.stack.aclose())
        self.runner.close()

    def entry_at(self, place):
        ids = [entry_id for entry_id, _ in self.client.xrange("jobs")] or [b"0-1"]
        return ids[int(place * len(ids))]

    def pending(self):
        return [row["message_id"] for row in self.client.xpending_range("jobs", "workers", "-", "+", 10_000)]

    @rule()
    def make_anew(self):
        self.client.delete("jobs")
        create(self.client)
        add(self.client, 40)

    @rule(count=counts)
    def send(self, count):
        add(self.client, count)

    @rule(count=counts, consumer=st.sampled_from("ab"), noack=st.booleans())
    def read(self, count, consumer, noack):
        take(self.client, count, consumer, noack=noack)

    @rule(step=st.integers(1, 3), delete=st.booleans())
    def acknowledge(self, step, delete):
        for entry_id in self.pending()[::-step]:
            self.client.xack("jobs", "workers", entry_id)
            if delete:
                self.client.xdel("jobs", entry_id)

    @rule(place=places)
    def delete(self, place):
        self.client.xdel("jobs", self.entry_at(place))

    @rule(place=places)
    def trim(self, place):
        self.client.xtrim("jobs", minid=self.entry_at(place), approximate=False)

    @rule(place=places)
    def move_the_cursor(self, place):
        self.client.xgroup_setid("jobs", "workers", self.entry_at(place))

    @rule()
    def claim(self):
        self.client.xautoclaim("jobs", "workers", "c", 0)

    @rule()
    def remove_a_consumer(self):
        self.client.xgroup_delconsumer("jobs", "workers", "a")

    @invariant()
    def agrees(self):
        reading = self.runner.run(self.sampler.read_settled())
        cursor = self.client.xinfo_groups("jobs")[0]["last-delivered-id"]
        truth = len(self.client.xrange("jobs", b"(" + cursor))

        assert reading.waiting == pytest.approx(truth, abs=waiting.WINDOW if reading.estimated else 0)
        assert (reading.oldest_age is None) == (reading.waiting == 0) == (truth == 0)
        assert reading.in_flight == len(self.pending()) == sum(held.entries for held in reading.held)


@pytest.mark.parametrize("window", [100, 3], ids=["as shipped", "with windows so small that marks must do the work"])
def test_random_operations(any_server, monkeypatch, window):
    monkeypatch.setattr(waiting, "WINDOW", window)
    monkeypatch.setattr(waiting, "SCAN_PAGE", 5 * window)
    monkeypatch.setattr(waiting, "SCANS", 1000)

    run_state_machine_as_test(
        lambda: Operations(any_server), settings=settings(max_examples=40, stateful_step_count=25)
    )
