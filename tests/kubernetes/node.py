"""What only a node with us has: the set-up of one that is running, a full node, and cleaning up."""

import os

import pytest
from support import open_fds
from testbed.kubernetes import Cluster
from testbed.workloads import OPT_IN, PODS, Pod, container


@pytest.fixture
def cluster(tools):
    with Cluster(tools) as made:
        yield made


def doctor(node):
    """Its line on Kubernetes."""
    output = node.call("sh", "-c", "b4nsctl doctor || true")
    return next(line for line in output.splitlines() if "kubernetes:" in line)


def test_a_running_node_is_set_up_and_put_back(cluster):
    one, two = cluster.workers
    cluster.boot()
    original = one.config.read_bytes()
    old, server = Pod(one, "old", OPT_IN).wait(), Pod(two, "server").wait()

    def is_switched(pod):
        return pod.do(f"on_host(dial(('{cluster.control.address}', 6443)))")

    with pytest.raises(RuntimeError, match="more than one containerd"):
        one.call("b4nsctl", "setup", "kubernetes")
    two.run(f"kill {two.programs['kubelet']}")
    cluster.until(lambda: "not set up" in doctor(one), "one kubelet")
    assert "Restart the node's containerd" in one.call("b4nsctl", "setup", "kubernetes")
    assert "must be restarted" in doctor(one)
    one.restart("containerd")
    assert "set up, for pods that ask" in doctor(one)
    asking, silent = Pod(one, "asking", OPT_IN), Pod(one, "silent")
    assert [is_switched(pod.wait()) for pod in (old, asking, silent)] == [False, True, False]
    assert "default/asking" in one.call("b4nsctl", "status", "default/asking")

    greedy = Pod(one, "greedy", {"bypass4netns.publish": "9000:80"})
    cluster.until(lambda: "use a hostPort" in str(greedy.status), "the cause in the pod's status")

    assert "Restart" not in one.call("b4nsctl", "setup", "kubernetes", "--always")
    assert "set up, for every pod" in doctor(one)
    assert is_switched(Pod(one, "unasked").wait())

    assert "still needs two scripts" in one.call("b4nsctl", "setup", "kubernetes", "--undo")
    assert one.config.read_bytes() == original
    assert not is_switched(Pod(one, "between", OPT_IN).wait())
    one.restart("containerd")
    assert not is_switched(Pod(one, "after", OPT_IN).wait())
    assert is_switched(asking) and asking.call(server.ip)["pod"] == "server"
    assert cluster.kubectl("exec", "asking", "--", "true").wait() == 0
    asking.delete()
    asking.wait_until_gone()


def test_a_full_node_works_and_leaves_nothing_behind(cluster):
    one, two = cluster.workers
    for node in one, two:
        node.set_up("--always", "--host-ports=9000-9200", settings=node.make_key())
    cluster.boot()
    caller = Pod(two, "caller").wait()
    with Pod(one, "first") as first:
        assert caller.call(first.ip)["server"]
    cluster.until(lambda: not one.status()["containers"], "the first pod to be forgotten")

    def measure():
        pid = one.daemon_pid
        return open_fds(pid), len(os.listdir(f"/proc/{pid}/task")), one.sh("ss -Hltn").count("\n")

    empty = measure()
    pods = []
    for number in range(110):
        ports = [{"hostPort": 9000 + number, "containerPort": 80}]
        main = container("main", "b4ns-load", "serve", "0.0.0.0", 80, 0, ports=ports)
        pods.append(Pod(one, f"pod{number}", containers=[main]))
    addresses = [(pod.wait(240).ip, 80) for pod in pods]
    addresses += [(one.address, 9000 + number) for number in range(110)]
    knock = "on_host(echoes(dial(each)))"
    cluster.until(lambda: caller.do(f"all({knock} for each in {addresses})") is True, "all pods")
    assert len(one.status()["containers"]) == 110
    print("with 110 pods: descriptors, threads and ports", measure())

    cluster.ask("DELETE", f"{PODS}?fieldSelector=spec.nodeName%3D{one.hostname}")
    cluster.until(lambda: len(cluster.get(PODS)["items"]) == 1, "the pods to go", 240)
    cluster.until(lambda: not any(one.status()[key] for key in ("containers", "waiting")), "none")
    cluster.until(lambda: all(a <= b for a, b in zip(measure(), empty, strict=True)), str(empty))
