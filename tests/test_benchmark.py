"""The benchmark's arithmetic and reports, and its verdicts on real containers. Nothing is timed."""

import contextlib
import json
import os
import random
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from bench import baseline, chart, prepare, profile, readers, results, stages, tables
from bench.networks import NETWORKS
from bench.places import Failure
from bench.readers import Reading
from bench.results import Cell
from bench.rounds import Column, Settings, take_rounds
from bench.servers import Server
from bench.workloads import GROUPS, WORKLOADS
from support import BUILD, SOURCE, assert_one_line, need
from testbed import world

PAGE = (SOURCE / "man/bypass4netns-speed.7").read_text()
BY_DEFAULT = {name for name, workload in WORKLOADS.items() if workload.by_default}
SVG = "{http://www.w3.org/2000/svg}"


def benchmark(*words):
    argv = [sys.executable, "-B", "-m", "bench", f"--build={BUILD}", *map(str, words)]
    return subprocess.run(argv, cwd=SOURCE / "tests", capture_output=True, text=True, timeout=300)


def cell(*rates, failures=()):
    return Cell([rate and {"rate": rate, "p99_ms": 1000 / rate} for rate in rates], [*failures])


def result_of(name, **cells):
    row = {key: results.describe(own, cells) for key, own in cells.items()}
    about = {"title": WORKLOADS[name].title, "unit": "/s", "settings": vars(Settings())}
    about["reference"] = WORKLOADS[name].reference
    machine = {"date": "2026-01-01", "cpu": "A <&> B", "cores": 2, "kernel": "6.1", "packages": {}}
    machine["congestion"] = "cubic"
    return {"machine": machine, "workloads": {name: about | {"cells": row}}}


@pytest.fixture
def example():
    return result_of(
        "redis",
        host=cell(100, 200, 400),
        ours=cell(50, 100, 200),
        baseline=cell(1, 2, 4),
        veth=cell(25, None, 100, failures=["failed: once"]),
        pasta=cell(900, None, None, failures=["stalled: once", "stalled: twice"]),
    )


def words_in(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_the_median_and_the_spread_overlook_an_outlier():
    figure = results.summarise([90, 100, 110, 5000, 80])
    assert figure == {"median": 100, "spread": pytest.approx(0.1), "most": 5000}
    assert results.summarise([7])["spread"] is None
    assert results.summarise([None, None]) is None


def test_a_ratio_pairs_the_rounds():
    assert results.compare([10, 40, 90], [100, 50, 100])["median"] == 0.8
    assert results.compare([None, 30, 99], [10, 60, None])["median"] == 0.5


def test_five_percent_is_told_from_noise_while_the_machine_drifts():
    chance = random.Random(1)

    def is_clear(gain):
        speeds = [chance.uniform(50, 150) for _ in range(Settings.rounds)]
        own, theirs = ([k * s * chance.gauss(1, 0.02) for s in speeds] for k in (gain, 1))
        return results.compare(own, theirs)["clear"]

    assert sum(is_clear(1.05) for _ in range(200)) > 190
    assert sum(is_clear(1) for _ in range(200)) < 15


def test_a_target_is_met_by_the_median_and_not_by_one_good_round():
    host, pasta = cell(100, 100, 100), cell(40, 40, 40)
    result = result_of("connects/s", host=host, pasta=pasta, ours=cell(60, 99, 60))
    assert tables.targets(result)[1:] == [
        ["connects/s", "of Host", "0.60±16", ">= 0.65", "NO"],
        ["connects/s", "of pasta", "1.50±16", ">= 1.25", "yes"],
    ]
    result = result_of("connects/s", host=host, ours=cell(None, failures=["unswitched: no"]))
    assert {(line[2], line[4]) for line in tables.targets(result)[1:]} == {("unswitched!", "NO")}


def test_a_neighbour_is_judged_by_its_worst_round():
    result = result_of("beside-forks", ours=Cell([{"worst_ms": ms} for ms in (1, 80, 2)]))
    assert tables.targets(result)[1][2:] == ["80.0", "<= 50", "NO"]


def test_the_losses_are_those_beyond_the_spread():
    rivals = {"veth": cell(80, 80, 80), "pasta": cell(30, 55, 99), "go": cell(20, 20, 20)}
    result = result_of("connects/s", ours=cell(50, 50, 50), **rivals)
    assert tables.losses(result)[1:] == [["connects/s", "0.62±0", "-", "-", "-"]]


def test_a_sample_is_charged_to_what_is_on_its_stack():
    stacks = ["", "\t1 tcp_connect\n\t2 __x64_sys_connect\n", "\t3 do_syscall_64\n", ""]
    stacks.append("\t4 finish_task_switch.isra.0\n\t5 __arm64_sys_ppoll\n")
    counts = profile.count_samples("".join(f"cpu-clock: \n{stack}\n" for stack in stacks))
    assert counts == {profile.USER: 2, "connect": 1, profile.ENTRY: 1, profile.SWITCHES: 1}


def test_the_99th_percentile():
    assert readers.percentile_99(range(1000, 0, -1)) == 990
    assert readers.percentile_99([3, 1, 2]) == 3


def test_numbers_have_three_digits():
    values = 0.123, 9.996, 99.96, 1234.4, 9999.6, 123456, 999999
    expected = ["0.12", "10.0", "100", "1234", "10.0k", "123k", "1.00M"]
    assert [tables.number(value) for value in values] == expected


def iperf3_report(*intervals):
    end = {"sum_received": {"bits_per_second": 2e9, "bytes": 5e8}}
    return json.dumps({"intervals": [{"sum": {"bytes": size}} for size in intervals], "end": end})


WRK = "     90%    1.00ms\n     99%  750.00us\n  300 requests in 1.00s\nRequests/sec:  299.50\n"
MEMCASLAP = """Get Statistics (9 events)\n   Log2 Dist:\n       4:        9\n
Total Statistics (1000 events)\n   Min:        18\n   Log2 Dist:
       4:        0        0        0      900\n       8:       80        0       20\n
Run time: 1.0s Ops: 1000 TPS: 999 Net_rate: 13.2M/s"""
REDIS = '50\n"test","rps","p99_latency_ms"\n"SET","100.00","2.5"\n"GET","300.00","1.5"\n'
PGBENCH = "number of transactions actually processed: 3\ntps = 2.5 (without)\n900\n2100\n1000\n"
SYSBENCH = "    transactions:   40   (39.50 per sec.)\n         99th percentile:    7.70\n"
OUTPUTS = {
    readers.own: ("a warning\n1e+06 20 0.5\n", Reading(1e6, 20, 0.5)),
    readers.iperf3: (iperf3_report(5, 0, 5), Reading(2, 4000)),
    readers.wrk: (WRK, Reading(299.5, 300, 0.75)),
    readers.memcaslap: (MEMCASLAP, Reading(999, 1000, 2**9.5 / 1000)),
    readers.redis: (REDIS, Reading(150, 100, 2.5)),
    readers.pgbench: (PGBENCH, Reading(2.5, 3, 2.1)),
    readers.sysbench: (SYSBENCH, Reading(39.5, 40, 7.7)),
}


@pytest.mark.parametrize("read", {w.read: 0 for w in WORKLOADS.values()}, ids=lambda f: f.__name__)
def test_a_generators_output(read):
    output, expected = OUTPUTS[read]
    assert vars(read(output)) == pytest.approx(vars(expected))
    for wrong in "", "Connection refused\n":
        with pytest.raises(ValueError):
            read(wrong)


def test_errors_and_a_stream_that_stops_are_no_result():
    with pytest.raises(ValueError, match="Non-2xx"):
        readers.wrk(WRK + "  Non-2xx or 3xx responses: 300\n")
    with pytest.raises(Failure, match="^stalled"):
        readers.iperf3(iperf3_report(5, 0, 0))


def test_a_table_shows_a_stalled_peer_and_not_its_lucky_round(example):
    assert tables.by_network(example, "apps", "rate") == [
        ["", "Host", "veth", "pasta", "Before", "Ours"],
        ["redis", "200±38", "0.25±0!", "stalled", "0.01±0", "0.50±0"],
    ]
    assert tables.by_network(example, "apps", "p99_ms")[1][3:] == ["stalled", "500±38", "10.0±38"]
    assert tables.by_network(example, "apps", "worst_ms") == []


def test_cpu_time_stands_under_its_rate():
    host, ours = Cell([{"rate": 100, "cpu_us": 90}]), Cell([{"rate": 50, "cpu_us": 160}])
    result = result_of("connects/s", host=host, ours=ours, go=cell(None, failures=["stalled: no"]))
    assert tables.with_cpu(result, "connections")[1:] == [
        ["connects", "100", "stalled", "0.50"],
        ["  CPU us", "90.0", "", "160"],
    ]


def test_the_chart_has_bars_to_scale(example):
    svg = chart.draw(example)
    boxes = ElementTree.fromstring(svg).iter(f"{SVG}rect")
    bars = [float(box.get("width")) for box in boxes if box.get("height") == "14"]
    assert [width / bars[0] for width in bars] == [1, 0.5, 1, 0.25]
    assert {"redis", "200/s", "0.50", "0.25!", "stalled"} <= set(words_in(svg))
    assert {name for names in chart.SECTIONS.values() for name in names.split()} <= BY_DEFAULT


def test_the_manual_is_filled_between_its_marks(example):
    filled = tables.fill_manual(PAGE, example)
    assert "\nredis\t200\\(+-38\t0.25\\(+-0!\tstalled\t0.50\\(+-0\n" in filled
    assert "2 cores of A <&> B" in filled
    later = result_of("connects/s", host=cell(5))
    assert tables.fill_manual(filled, later) == tables.fill_manual(PAGE, later) != filled


def test_the_manual_has_the_groups_that_run_by_default_and_only_real_flags():
    groups = {name for name, group in GROUPS.items() if any(w.by_default for w in group)}
    marks = set(re.findall(r'(?m)^\.\\" begin (\S+)', PAGE))
    assert marks - {"machine", "losses"} == groups
    flags = set(re.findall(r"--[a-z-]+", benchmark("--help").stdout))
    named = set(re.findall(r"--[a-z-]+", PAGE.replace(r"\-", "-")))
    of_the_product = {"--host-listeners", "--no-ports", "--udp"}
    assert {"--help", "--manual"} <= named - of_the_product <= flags


@pytest.mark.parametrize(
    "word", "reddis --networks=tap --rounds=0 --seconds=nan --go=/bin/sh --baseline=/none".split()
)
def test_a_bad_argument(word):
    assert_one_line(benchmark(word), 2, word.rpartition("=")[2])


@pytest.mark.parametrize("text", ["notes", "[]", '{"machine": 1, "workloads": {}}'])
def test_another_file_is_neither_read_nor_overwritten(text, folder):
    (folder / "file").write_text(text)
    for flag in "--output", "--report":
        assert_one_line(benchmark(flag, folder / "file"), 2, f"{folder}/file")
    assert (folder / "file").read_text() == text


def test_only_the_chosen_workloads_packages_are_installed():
    flags = "--packages", "--networks=ours,udp"
    assert benchmark(*flags, "sockets", "udp", "bridge").stdout == "\n"
    assert benchmark(*flags, "nginx-small").stdout.split() == ["nginx-light", "wrk"]


def rounds_on(network, workload, **settings):
    prepare.make_shared_folder()
    settings = Settings(**{"seconds": 0.05, "rounds": 2, **settings})
    with contextlib.closing(Column(network, settings)) as column:
        return take_rounds(workload, [column], lambda _: None)[network.name]


def test_a_peer_that_stalls_twice_is_given_up_and_shown_as_stalled():
    deaf = "import socket, time; s = socket.create_server(('', 8080)); print('up'); time.sleep(600)"
    server = Server(f'exec python3 -uc "{deaf}"', "grep -q up $LOG")
    workload = replace(WORKLOADS["connects/s"], server=server)
    stalled = rounds_on(NETWORKS["slirp4netns"], workload, rounds=5, peer_rounds=5, stall=0.01)
    assert stalled.samples == [None, None]
    result = result_of("connects/s", host=cell(100), slirp4netns=stalled)
    assert tables.by_network(result, "connections", "rate")[1] == ["connects", "100", "stalled"]
    assert "stalled" in words_in(chart.draw(result))


def test_a_server_that_does_not_start_is_reported_with_its_words():
    workload = replace(WORKLOADS["connects/s"], server=Server("echo no licence; false", "false"))
    failed = rounds_on(NETWORKS["host"], workload)
    assert failed.verdict == "failed"
    assert "no licence" in failed.failures[0]


def test_a_supervisor_that_does_not_switch_has_no_figure():
    idle = replace(NETWORKS["ours"], supervisor=world.BIN / "probe-floor")
    unswitched = rounds_on(idle, WORKLOADS["connects/s"], stall=60)
    assert (unswitched.verdict, unswitched.samples) == ("unswitched", [None])


def test_where_a_supervisor_may_choose_the_table_says_what_it_chose():
    idle = replace(NETWORKS["ours"], supervisor=world.BIN / "probe-floor")
    for network, mark in (idle, "*"), (NETWORKS["ours"], ""):
        measured = rounds_on(network, replace(WORKLOADS["connects/s"], must_switch=False), stall=60)
        assert tables.marks(results.describe(measured, {})) == mark


@pytest.mark.parametrize("name", ["beside-fuse", "beside-publish", "rules-list", "ports-range"])
def test_an_experiment_gives_what_its_targets_need(name):
    if name == "beside-fuse" and not os.path.exists("/dev/fuse"):
        pytest.skip("this kernel has no FUSE")
    measured = rounds_on(NETWORKS["ours"], WORKLOADS[name], rounds=1, seconds=0.02)
    assert not measured.failures
    assert len(tables.targets(result_of(name, ours=measured))[1:]) == len(WORKLOADS[name].targets)


def test_the_profile_counts_each_call_of_the_bare_supervisor():
    need("perf")
    bare = rounds_on(NETWORKS["bare"], WORKLOADS["connect-alone"], stall=60)
    assert not bare.failures and all(sample["switched"] for sample in bare.samples)
    calls = {name: round(count) for name, (count, _) in bare.profile.items() if count > 0.5}
    once = dict.fromkeys(["process_vm_readv", "socket", "connect", "setsockopt", "close"], 1)
    assert calls == once | {"ioctl": 3}
    assert bare.profile["connect"][1] > 0


def test_the_delay_line_holds_each_frame_both_ways():
    """A busy machine can only make this slower."""
    workload = replace(WORKLOADS["roundtrips/s"], layout=stages.distant)
    delayed = rounds_on(NETWORKS["host"], workload, rounds=1, seconds=0.02, stall=60)
    assert not delayed.failures
    assert delayed.samples[0]["rate"] < 1e6 / (2 * stages.DELAY_US)


def test_a_baseline_that_is_an_install_is_not_built():
    assert baseline.find(str(world.PREFIX)) == world.PREFIX


def test_a_short_real_run_adds_to_an_earlier_result(example, tmp_path):
    output = tmp_path / "result.json"
    output.write_text("\ufeff" + json.dumps(example))
    names = ["accepts/s", "bridge-stays", "localhost-roundtrips/s", "udp-connected-out"]
    flags = ["--networks=host,floor,baseline,ours,udp", f"--baseline={BUILD}"]
    flags += ["--rounds=2", "--seconds=0.05", "--stall=60"]
    run = benchmark(*names, *flags, "--output", output)
    assert run.returncode == 0, run.stderr
    assert "[4/4 " in run.stderr and "Floor" in run.stdout
    result = json.loads(output.read_text())
    assert "passt" not in result["machine"]["packages"]
    rows = result["workloads"]
    assert rows.pop("redis") == example["workloads"]["redis"]
    assert {name: set(row["cells"]) for name, row in rows.items()} == {
        "accepts/s": {"host", "floor", "baseline", "ours"},
        "bridge-stays": {"floor", "baseline", "ours"},
        "localhost-roundtrips/s": {"host", "baseline", "ours"},
        "udp-connected-out": {"host", "udp"},
    }
    assert rows["bridge-stays"]["cells"]["ours"]["unswitched"] == 2
    assert "cpu_us" in rows["accepts/s"]["cells"]["ours"]
    for row in rows.values():
        for measured in row["cells"].values():
            assert measured["samples"] and not measured["failures"]
            assert measured["rate"]["median"] > 0
