"""Changes to a good spec that the API server and the command line must both refuse, and what the error must name."""

REDIS = {"url": "redis://redis:6379", "streams": [{"name": "emails"}], "group": "workers"}
SECRET = {"name": "redis", "key": "key"}
SENTINEL = {"masterName": "main", "urls": ["redis://sentinel"]}
DELAYED = {"key": "later", "unit": "Seconds"}
QUEUES = {"queues": [{"name": "default"}]}
PEAK = {"cron": "0 8 * * MON-FRI", "timeZone": "Europe/Paris", "duration": "2h", "minReplicas": 5}

BAD_SPECS = {
    "cron out of range": ({"schedules": [PEAK | {"cron": "0 25 * * *"}]}, "cron"),
    "unknown zone": ({"schedules": [PEAK | {"timeZone": "Europe/Atlantis"}]}, "timeZone"),
    "schedule above max": ({"schedules": [PEAK | {"minReplicas": 51}]}, "schedules"),
    "min above max": ({"minReplicas": 51}, "minReplicas"),
    "negative min": ({"minReplicas": -1}, "minReplicas"),
    "zero max": ({"minReplicas": 0, "maxReplicas": 0}, "maxReplicas"),
    "quoted max": ({"maxReplicas": "50"}, "maxReplicas"),
    "no max": ({"maxReplicas": None}, "maxReplicas"),
    "zero drain time": ({"drainTime": "0s"}, "drainTime"),
    "drain time in words": ({"drainTime": "soon"}, "drainTime"),
    "drain time in days": ({"drainTime": "1d"}, "drainTime"),
    "drain time with no unit": ({"drainTime": 60}, "drainTime"),
    "interval too short": ({"interval": "100ms"}, "interval"),
    "utilization above 100": ({"targetUtilization": 101}, "targetUtilization"),
    "zero service rate": ({"serviceRate": 0}, "serviceRate"),
    "unknown mode": ({"mode": "auto"}, "mode"),
    "misspelt field": ({"minReplica": 2}, "minReplica"),
    "password in url": ({"redis": REDIS | {"url": "redis://:hunter2@redis"}}, "url"),
    "options in url": ({"redis": REDIS | {"url": "rediss://redis?ssl_cert_reqs=none"}}, "url"),
    "other scheme": ({"redis": REDIS | {"url": "unix:///tmp/redis"}}, "url"),
    "two addresses": ({"redis": REDIS | {"urlFrom": SECRET}}, "urlFrom"),
    "no address": ({"redis": REDIS | {"url": None}}, "url"),
    "port with no host": ({"redis": REDIS | {"portFrom": SECRET}}, "portFrom"),
    "no group": ({"redis": REDIS | {"group": None}}, "group"),
    "no streams": ({"redis": REDIS | {"streams": []}}, "streams"),
    "too many streams": ({"redis": REDIS | {"streams": [{"name": f"s{n}"} for n in range(33)]}}, "streams"),
    "name and pattern": ({"redis": REDIS | {"streams": [{"name": "a", "pattern": "a*"}]}}, "name or pattern"),
    "neither name nor pattern": ({"redis": REDIS | {"streams": [{"group": "g"}]}}, "name or pattern"),
    "delayed pattern": ({"redis": REDIS | {"streams": [{"pattern": "a*", "delayed": DELAYED}]}}, "delayed"),
    "unknown unit": ({"redis": REDIS | {"streams": [{"name": "a", "delayed": DELAYED | {"unit": "s"}}]}}, "unit"),
    "zero drain time of a stream": ({"redis": REDIS | {"streams": [{"name": "a", "drainTime": "0s"}]}}, "drainTime"),
    "streams and a library": ({"redis": REDIS | {"rq": QUEUES}}, "exactly one of streams"),
    "no queue at all": ({"redis": REDIS | {"streams": None, "group": None}}, "exactly one of streams"),
    "a library with a group": ({"redis": REDIS | {"streams": None, "rq": QUEUES}}, "group"),
    "certificate with no key": ({"redis": REDIS | {"tls": {"certFrom": SECRET}}}, "keyFrom"),
    "URL as a server name": ({"redis": REDIS | {"tls": {"serverName": "rediss://cache"}}}, "serverName"),
    "any subdomain as a server name": ({"redis": REDIS | {"tls": {"serverName": ".example.com"}}}, "serverName"),
    "database in a cluster": ({"redis": REDIS | {"cluster": True, "database": 1}}, "cluster"),
    "sentinel in a cluster": ({"redis": REDIS | {"url": None, "cluster": True, "sentinel": SENTINEL}}, "cluster"),
    "path as a secret": ({"redis": REDIS | {"passwordFrom": {"name": "../x", "key": "k"}}}, "passwordFrom.name"),
}
