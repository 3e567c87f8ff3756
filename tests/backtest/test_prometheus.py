"""Against a real Prometheus, which asks for a login. A stand-in gives only the answers that it never would."""

import json
import math
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from queuescaler.backtest.sources import prometheus as client
from queuescaler.backtest.sources.counters import read_counters
from queuescaler.backtest.sources.prometheus import TOKEN_VARIABLE, Prometheus
from tests.support.prometheus_server import prometheus_with
from tests.support.redis_server import free_port

pytestmark = pytest.mark.slow

NOW, HOUR, WEEK = int(time.time()), 3600, 168 * 3600
LOGIN = "reader:open-sesame"
WEB_CONFIG = "basic_auth_users: {reader: '$2b$04$PD/fWQvaFiELwCBMPQldfO/wJB7yGlIOxUq.HCvRRXm3cuhbULn5.'}"
CELERY = {"streams": None, "group": None, "celery": {"queues": [{"name": "celery"}]}}


def scraped(values, *, every=15, ago=HOUR):
    return [(NOW - ago + 0.25 + every * number, value) for number, value in enumerate(values)]


HISTORY = {
    # 10,000 messages in one, and 2 x 4,999 + 2 + 2 x 4,999 in the other
    'week_total{pod="a"}': scraped(range(7000, 17_001), every=60, ago=WEEK - 600),
    'week_total{pod="b"}': scraped([*range(0, 10_000, 2), *range(2, 10_001, 2)], every=60, ago=WEEK - 630),
    'pods_total{pod="first"}': scraped(range(500, 601, 10)),
    'pods_total{pod="new"}': scraped(range(10, 51, 10), ago=HOUR - 60),
    'pods_total{pod="old, and newly found"}': scraped(range(9000, 9021, 10), ago=HOUR - 90),
    "even_total": scraped(range(0, 6001, 600), every=60),
    "twin_total": scraped(range(0, 11, 1), every=60),
    "bridged_total": scraped(range(11)) + scraped(range(100, 111), ago=HOUR - 750),
    'broken_total{pod="a"}': scraped(range(11)),
    'broken_total{pod="b"}': scraped(range(500, 511), ago=HOUR - 1350),
    'relay_total{pod="a"}': scraped(range(11)),
    'relay_total{pod="b"}': scraped(range(11), ago=HOUR - 175),
    "queue_length": scraped(round(50 + 40 * math.sin(number / 5)) for number in range(60)),
    "length_total": scraped(round(50 + 40 * math.sin(number / 5)) for number in range(60)),
    "crashing_total": scraped([0, 1, 2] * 5),
    "still_total": scraped([5] * 9),
    "bytes_total": scraped([0, 10**12]),
    'queuescaler_arrived_messages_total{namespace="default",name="jobs"}': scraped(range(0, 41, 4)),
    'queuescaler_arrived_messages_total{namespace="other",name="jobs"}': scraped(range(0, 71, 7)),
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with prometheus_with(HISTORY, tmp_path_factory.mktemp("prometheus"), WEB_CONFIG) as url:
        yield url


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def play(backtest, url):
    def run(*arguments, url=url, token=LOGIN):
        redis = CELERY | {"url": f"redis://127.0.0.1:{free_port()}"}  # where there is none
        return backtest("--prometheus", url, "--last=2h", *arguments, redis=redis, env={TOKEN_VARIABLE: token})

    return run


def read(url, query, seconds=2 * HOUR):
    return read_counters(Prometheus(url, LOGIN), query, seconds, NOW, lambda share: None)


@contextmanager
def answering(status, body=b"", **headers):
    """Gives its URL, and the Authorization of each request."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def test_a_week_of_two_counters_of_which_one_restarts(url):
    history = read(url, "week_total", WEEK)

    times = [time for time, _ in history.messages()]
    assert (history.count, times, history.source.warnings) == (29_998, sorted(times), [])
    assert history.source_time(0) == pytest.approx(NOW - WEEK + 630, abs=60)
    assert history.seconds == pytest.approx(600_000, abs=120)


@pytest.mark.parametrize(
    ("query", "messages"),
    [
        ("pods_total", 100 + 50 + 20),
        ("crashing_total", 10),
        ('{__name__=~"even_total|twin_total"}', 6010),
        ('twin_total{a!="&step=1 #+%"} # why', 10),
    ],
)
def test_every_message_is_counted_once(url, query, messages):
    assert read(url, query).count == messages


@pytest.mark.parametrize("query", ["even_total", "sum(even_total)", '{__name__=~"even_total|twin_total"}'])
def test_a_scrape_is_not_taken_for_a_burst(url, query):
    in_ten_seconds = Counter(time // 10 for time, _ in read(url, query).messages())

    assert max(in_ten_seconds.values()) < 150  # of 100 on average


def test_a_sum_is_played_with_a_warning(url):
    history = read(url, "sum(twin_total)")

    assert history.count == 10
    assert re.match("The query is computed", *history.source.warnings)


def test_one_pod_taking_over_from_another_is_no_gap(url):
    history = read(url, "relay_total")

    assert (history.count, history.source.warnings) == (20, [])


def test_a_history_that_is_shorter_than_a_step_is_found(url):
    """The query ends it, as Prometheus does when a target goes."""
    query = f"pods_total{{pod='first'}} and on() (vector(time()) > {NOW - HOUR + 62} < {NOW - HOUR + 99})"

    assert read(url, query, WEEK).count == 20


def test_a_gap_is_bridged_if_a_counter_runs_on_and_else_left_out(url):
    bridged, broken = read(url, "bridged_total"), read(url, "broken_total")

    assert (bridged.count, bridged.seconds) == (110, pytest.approx(900, abs=30))
    assert re.match("The scrapes have 1 gap, (9m5.s|10m) in all.*hides any burst", *bridged.source.warnings)
    assert (broken.count, broken.seconds) == (20, pytest.approx(300, abs=30))
    assert re.match("The counters have 1 gap.* (19m5.s|20m) in all. That time is left out", *broken.source.warnings)
    assert broken.source_time(broken.seconds) == pytest.approx(NOW - HOUR + 1500, abs=16)


def test_by_default_it_plays_the_operators_count_for_that_queuescaler(play):
    result = play("--json")

    assert result.json["messages"] == 40
    assert re.search("read every 15s.*shorter than the scrape interval is hidden", result.notes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arrivals", "missing_total"], "has nothing for missing_total"),
        (["--arrivals", "queue_length"], "it is a gauge"),
        (["--arrivals", "length_total"], "it is a gauge"),
        (["--arrivals", "rate(twin_total[5m])"], "it is a rate or a gauge"),
        (["--arrivals", 'sum(pods_total{pod!~"old.*"})'], "as a gauge or a sum does"),
        (["--arrivals", "still_total"], "rose by 0"),
        (["--arrivals", "bytes_total"], "rose by 1,000,000,000,000"),
        (["--arrivals", "twin_total) or (even_total"], "parse error"),
        (["--arrivals", "a" * 4001], "up to 4,000 characters"),
        (["--last", "745h"], "at most 744h"),
    ],
)
def test_what_cannot_be_played(play, arguments, message):
    result = play(*arguments)

    assert (result.exit_code, message in result.notes) == (2, True), result.notes


@pytest.mark.parametrize(
    ("address", "token", "message"),
    [
        ("{}", "", f"refused the login (HTTP 401). Set {TOKEN_VARIABLE}"),
        ("{}", "reader:s3cret", f"refused the login (HTTP 401). Check {TOKEN_VARIABLE}"),
        ("{}", "s3cret\nX-Other: 1", "one line"),
        ("{}/api/v1", LOGIN, "without /api/v1"),
        ("{}?token=s3cret", "", "a URL with no query"),
        ("http://reader:s3cret@127.0.0.1", "", "must hold no login"),
        ("127.0.0.1:9090", "", "must be a URL"),
        ("http://127.0.0.1:port", "", "must be a URL"),
        ("http://127.0.0.1:{closed}", "s3cret", "could not be read"),
    ],
)
def test_a_bad_address_or_login(play, url, address, token, message):
    result = play(url=address.format(url, closed=free_port()), token=token)

    assert (result.exit_code, message in result.notes, "s3cret" in result.output) == (2, True, False), result.notes


def test_a_redirect_does_not_take_the_token_along(play):
    with answering(200) as (elsewhere, leaked), answering(302, Location=elsewhere) as (url, seen):
        result = play(url=url, token="s3cret")

    assert (seen, leaked, "redirects" in result.notes) == (["Bearer s3cret"], [], True)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (500, json.dumps({"error": "bad s3cret\x1b]0;"}), "could not run the query: bad *** ]0;"),
        (200, "<html>s3cret", "did not answer with series"),
        (200, " " * 2**20 + "{}", "over 1 MiB"),
    ],
    ids=["echo", "page", "large"],
)
def test_an_odd_answer(play, monkeypatch, status, body, message):
    monkeypatch.setattr(client, "LARGEST_ANSWER", 2**20)
    with answering(status, body.encode()) as (url, _):
        result = play(url=url, token="s3cret")

    assert (result.exit_code, message in result.notes, "s3cret" in result.output) == (2, True, False), result.notes
