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
    rf"(?: \+ {N} for long jobs)? = {N} pods"
)
def flow(sums, so, arriving, waiting, payback, more, its_payback, prefetched, drain_time, rate, long_jobs, need):
    demand = arriving + (waiting / payback if waiting else 0) + (prefetched / drain_time if prefetched else 0)
    demand += more / its_payback if more else 0
    sums.update(arriving=arriving, demand=demand, rate=rate, long_jobs=long_jobs or 0)
    return close(need, demand / rate + sums["long_jobs"]) and so == up(need - 0.1)


@sentence(rf"It may be {N}/s arriving and {N}/s a pod(?: \+ {N} in long jobs)?, or {N} pods, and {N} are there")
def doubt(sums, so, arriving, rate, long_jobs, need, there):
    return close(need, arriving / rate + (long_jobs or 0)) and so == min(there, up(need - 0.1))


@sentence(rf"A pod may do {N}/s, which makes it {N}, and {N} are there")
def faster(sums, so, rate, need, there):
    return close(need, sums["demand"] / rate + sums["long_jobs"]) and so == max(there, up(need - 0.1))


@sentence(
    rf"{N} messages? must begin within {N}s, which takes {N} pod-seconds at {N}/s a pod\. "
    rf"The {N} there can give {N}, and each new pod {N}"
)
def grow(sums, so, messages, seconds, work, rate, there, credit, each):
    plausible = each <= seconds and credit <= 1.011 * there * seconds
    return plausible and close(work, messages / rate) and so == there + up((work - credit) / each)


@sentence(rf"{N} messages? must begin within {N}s, which takes {N} pods(?: with the {N} in long jobs)?")
def keep(sums, so, messages, seconds, need, long_jobs):
    return close(need, messages / seconds / sums["rate"] + (long_jobs or 0)) and so == up(need)


@sentence(
    rf"{N} messages? must begin within {N}s, which takes {N} pods(?: with the {N} in long jobs)?\. "
    rf"None of the {N} there can go, though a new one is not worth its start"
)
def keep_all(sums, so, messages, seconds, need, long_jobs, there):
    return close(need, messages / seconds / sums["rate"] + (long_jobs or 0)) and so == there < need


@sentence(rf"There is work for only {N}, and the arrivals need {N}")
def few_messages(sums, so, messages, for_arrivals):
    return so == max(messages, for_arrivals)


@sentence(rf"(?:{N} messages? can't wait for long jobs|A message is nearly due and nothing moves): {N} \+ {N} more")
def one_by_one(sums, so, due, busy, added):
    return so == busy + added


@sentence(rf"'\w+' gets {N}% of the workers' time, and {N}/s then takes {N} pods")
def its_share(sums, so, percent, arriving, need):
    return close(need, arriving / (percent / 100) / sums["rate"]) and so == up(need)


@sentence(rf"{N} delayed jobs? will soon be due, to begin within {N}s, which takes {N} pods")
def falling_due(sums, so, messages, seconds, need):
    return close(need, (sums["arriving"] + messages / seconds) / sums["rate"]) and so == up(need)


@sentence(rf"targetUtilization is {N}%")
def utilization(sums, so, percent):
    return so == up(sums["arriving"] / (sums["rate"] * percent / 100))


@sentence(rf"A start takes \w+, longer than drainTime, and needs {N}% of headroom")
def headroom(sums, so, percent):
    return so == up((1 + percent / 100) * sums["arriving"] / sums["rate"])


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
