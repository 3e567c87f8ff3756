import time

from queuescaler.kube.client.cache import OVERTAKING, TargetId, new_cache
from queuescaler.kube.client.resources import QUEUESCALERS
from queuescaler.runtime.reporting import Key

KEY = Key("shop", "emails")


def scaler(version, target="worker", uid="1", name="emails"):
    return {
        "metadata": {"namespace": "shop", "name": name, "uid": uid, "resourceVersion": str(version)},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}},
    }


def scalers_of(store, target):
    return [found["metadata"]["name"] for found in store.scaling(TargetId("shop", "apps", "Deployment", target))]


def test_a_late_event_does_not_undo_a_newer_write():
    store = new_cache()[QUEUESCALERS]
    for found in (scaler(8, "first"), scaler(10, "third"), scaler(9, "second")):
        store.put(found)

    assert [scalers_of(store, target) for target in ("first", "second", "third")] == [[], [], ["emails"]]


def test_the_deletion_of_a_predecessor_leaves_its_successor():
    store = new_cache()[QUEUESCALERS]
    store.put(scaler(5, uid="new"))

    store.drop(KEY, "old")

    assert list(store) == [KEY]


def test_a_sweep_drops_what_is_gone_but_not_what_came_after_the_list():
    store, changed = new_cache()[QUEUESCALERS], []
    for version, name in enumerate(("listed", "gone")):
        store.put(scaler(version, name=name))
    listed_at = time.monotonic()
    store.put(scaler(2, name="newer"))
    store.on_change = changed.append

    store.keep_only({Key("shop", "listed")}, None, listed_at)

    assert scalers_of(store, "worker") == ["listed", "newer"]
    assert changed == [Key("shop", "gone")]


def test_after_a_restore_of_etcd_older_versions_count(monkeypatch):
    store = new_cache()[QUEUESCALERS]
    for found in (scaler(900, "before"), scaler(901, name="created-since")):
        store.put(found)
    later = time.monotonic() + OVERTAKING
    monkeypatch.setattr(time, "monotonic", lambda: later)

    store.put(scaler(5, "restored"))
    store.keep_only({KEY}, None, later)

    assert (list(store), scalers_of(store, "restored")) == ([KEY], ["emails"])
