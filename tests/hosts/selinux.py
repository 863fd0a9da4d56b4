"""With SELinux enforcing, as on Fedora and RHEL. selinux.cil describes the types."""

import pytest
import test_cases
from testbed.container import Container, Spec
from testbed.daemon import Daemon

from hosts import confine, python  # noqa: F401


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        pytest.param("container_t", "each_socket_has_the_programs_label", marks=pytest.mark.quick),
        pytest.param("narrow_t", "the_policys_rules_hold", marks=pytest.mark.quick),
        ("narrow_t", "the_policys_rules_hold_where_we_make_the_calls"),
        ("container_t", "a_redirect_has_the_programs_label"),
        ("sealed_t", "all_works_on_the_slow_path"),
        ("hidden_t", "a_program_that_we_may_not_trace_works"),
        ("spc_t", "a_threaded_program_binds"),
    ],
)
def test_case(confine, kind, name):  # noqa: F811
    confine(kind)
    test_cases.test_case(f"labelled.{name}", "slirp4netns")


def test_one_daemon_serves_containers_of_different_categories():
    script = python("import labelled; print(CONTEXT, on_host(labelled.own(echoes(dial()))))")
    with Daemon() as daemon:
        spec = Spec(profile=daemon.profile())
        with Container(spec, script) as one, Container(spec, script) as other:
            said = {one.readline(), other.readline()}
    assert len(said) == 2 and all(line.endswith(" True") for line in said), said
