"""Checks a decision's message as a person with a calculator would, from the printed figures alone."""

import math
import re

N = r"([\d.]+)"
CHECKS = {}


def sentence(pattern):
    return lambda check: CHECKS.setdefault(re.compile(pattern), check)


def close(printed, exact):
    """To the three figures that are printed."""
    return math.isclose(printed, exact, rel_tol=0.0051)


def up(need):
    return math.ceil(round(need, 9))


@sentence(
    rf"\(?{N}/s arriving(?: \+ {N} waiting / {N}s)?(?: \+ {N} waiting / {N}s)?"
    rf"(?: \+ {N} prefetched / {N}s)?\)? / {N}/s a pod"
    rf"(?: \+ {N} for (?:long jobs|deaf pods))? = {N} pods"
)
def flow(sums, so, arriving, waiting, payback, more, its_payback, prefetched, drain_time, rate, long_jobs, need):
    demand = arriving + (waiting / payback if waiting else 0) + (prefetched / drain_time if prefetched else 0)
    demand += more / its_payback if more else 0
    sums.update(arriving=arriving, load=arriving / rate, rate=rate, long_jobs=long_jobs or 0)
    return close(need, demand / rate + sums["long_jobs"]) and so == up(need - 0.1)


@sentence(rf"The load may be {N}% higher, and pods are there")
def doubt(sums, so, percent):
    return so <= up(sums["load"] * (1 + percent / 100) + sums["long_jobs"] - 0.1)


@sentence(
    rf"{N} messages? must begin within {N}s\. At (?:{N}/s a pod|the pace so far), "
    rf"the {N} there will begin {N}, and each new pod {N}"
)
def grow(sums, so, messages, seconds, rate, there, begun, each):
    return so == there + up((messages - begun) / each)


@sentence(rf"{N} messages? must begin within {N}s, which takes {N} pods(?: with the {N} in long jobs)?")
def keep(sums, so, messages, seconds, need, long_jobs):
    return close(need, messages / seconds / sums["rate"] + (long_jobs or 0)) and so == up(need)


@sentence(rf"There is work for only {N}, and the arrivals need {N}")
def few_messages(sums, so, messages, for_arrivals):
    return so == max(messages, for_arrivals)


@sentence(rf"{N} delayed jobs? will soon be due, to begin within {N}s, which takes {N} pods")
def falling_due(sums, so, messages, seconds, need):
    return close(need, (sums["arriving"] + messages / seconds) / sums["rate"]) and so == up(need)


@sentence(rf"targetUtilization is {N}%")
def utilization(sums, so, percent):
    return so == up(sums["arriving"] / (sums["rate"] * percent / 100))


@sentence(rf"A new pod helps after \w+, which is longer than drainTime allows: {N} pods stay spare")
def headroom(sums, so, spare):
    return so == up(sums["load"] + spare - 0.1)


@sentence(rf"Messages have been late, and onTimeTarget keeps {N} spare pods? beside the {N}")
def reserve(sums, so, spare, others):
    return so == others + spare


def check_by_hand(decision):
    if kept := re.match(r"(?:Paused at|.*?: keeping) (\d+)\. ?", decision.message):
        count, rest = int(kept[1]), decision.message[kept.end() :]
    else:
        count, rest = None, decision.message
    rest, sums = rest.removeprefix("A pod's rate is not known yet, and is guessed from its jobs' ages. "), {}
    for text, so in re.findall(r" ?(.+?), so (\d+)\.", rest):
        count = int(so)
        found = next(((check, match) for form, check in CHECKS.items() if (match := form.fullmatch(text))), None)
        if found:
            check, match = found
            figures = (figure and float(figure) for figure in match.groups())
            assert check(sums, count, *figures), f"{text!r} does not give {so}, in: {decision.message}"
        else:
            assert not re.search(r"=|must|/s arriving", text), f"a sum of an unknown form: {text}"
    assert count == decision.replicas, decision.message
