"""The core cases, which each host of tests/run-in-vm runs under its policy."""

import platform

import pytest
import test_cases
from engines import FAST, SERVER, started, visit

from hosts import confine, python  # noqa: F401


@pytest.mark.parametrize(
    ("name", "setup"),
    [
        # Under Yama this is the hard one: slirp4netns has no sandbox, and is no child of ours.
        pytest.param("everyday.a_client_and_a_server", "slirp4netns", marks=pytest.mark.quick),
        ("everyday.a_client_and_a_server", "pasta"),
        ("outbound.both_families_and_mapped", "slirp4netns"),
        ("outbound.epoll_registrations_carry_over", "slirp4netns"),
        ("outbound.unix_sockets_keep_uid_and_gid_when_strict", "slirp4netns"),
        ("guards.loopback_is_the_containers_by_every_name", "slirp4netns"),
        ("guards.an_outbound_socket_listens_only_inside", "slirp4netns"),
        ("datagrams.it_goes_back_and_out_again", "slirp4netns"),
        ("policy.denied_destinations_are_refused_by_every_way", "slirp4netns"),
        ("rules.rules_hold_for_udp_from_the_first_datagram", "slirp4netns"),
        ("listed.connections_are_listed_under_their_names_until_they_end", "slirp4netns"),
        ("policy.a_redirect_is_relayed_under_the_usual_profile", "slirp4netns"),
    ],
)
def test_case(name, setup):
    test_cases.test_case(name, setup)


if platform.release().startswith("6.12.") and platform.machine() == "x86_64":

    def test_podman():
        with started("podman-crun") as podman:
            podman.run(["-d", "--name=web", *podman.opt_in, "-p", "8080:80"], SERVER)
            assert visit() == FAST
            dial = python("print(on_host(echoes(dial())))")
            assert podman("exec", "web", *dial).stdout == "True\n"
            podman.clear()
