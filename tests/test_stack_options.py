"""What slirp4netns or pasta was told to do with outbound traffic holds."""

import pytest
from kit import ECHO, ECHO6, FAR_ECHO
from puppet import Puppet
from support import need
from testbed import world
from testbed.bridge import Engine

REASON = "was told to send this traffic another way"
ALL = ECHO, FAR_ECHO, ECHO6
IPV4 = ECHO, FAR_ECHO


@pytest.mark.parametrize(
    ("network", "options", "kept"),
    [
        ("slirp4netns", f"--outbound-addr={world.HOST}", IPV4),
        ("slirp4netns", "--outbound-addr eth0", IPV4),
        ("slirp4netns", f"--outbound-addr6 {world.HOST6}", [ECHO6]),
        ("slirp4netns", "-c6m1500 --disable-d --enable-sec", []),
        ("pasta", f"-o {world.HOST}", IPV4),
        ("pasta", f"-qo{world.HOST}", IPV4),
        ("pasta", "--outbound-if4=eth0", IPV4),
        ("pasta", "--outbound-if6 eth0", [ECHO6]),
        ("pasta", "--no-tc", ALL),
        ("pasta", "--no-udp -qm 1500 -S -o", []),
        ("pasta", f"--dns-forw {FAR_ECHO[0]}", [FAR_ECHO]),
    ],
)
def test_an_option_keeps_the_traffic_that_it_is_about(network, options, kept):
    need(network)
    with Puppet(network=network, stack_options=options.split()) as puppet:
        for address in ALL:
            if address in kept:
                puppet.keeps(address, REASON)
            else:
                assert puppet.do(f"call({address})") == "host"


def test_an_address_that_pasta_does_not_carry_stays_unreachable():
    need("pasta")
    with Puppet(network="pasta", stack_options=["-4"]) as puppet:
        link = puppet.sh("ip -o route show default").split(" dev ")[1].split()[0]
        puppet.sh(f"""ip link set {link} mtu 1500; ip addr add fd00::100/64 dev {link} nodad
            ip -6 route add default via fd00::2""")
        puppet.keeps(ECHO6, REASON)
        assert puppet.side() == "host"


@pytest.mark.parametrize("network", ["slirp4netns", "pasta"])
def test_one_containers_options_do_not_slow_another(network):
    need(network)
    option = {"slirp4netns": "--outbound-addr", "pasta": "--outbound"}[network]
    with (
        Puppet(network=network, stack_options=[option, world.HOST]) as unusual,
        Puppet(network=network) as plain,
    ):
        assert (unusual.side(), plain.side()) == ("container", "host")
        unusual.daemon.crash(), plain.daemon.crash()
        assert (unusual.side(), plain.side()) == ("container", "host")


def test_the_stack_behind_an_engines_namespace_counts():
    with (
        Engine(stack_options=[f"--outbound-addr={world.HOST}"]) as engine,
        Puppet(engine=engine) as puppet,
    ):
        puppet.keeps(ECHO, REASON)
        assert puppet.do(f"call({ECHO})") == "container"
        assert puppet.side(ECHO6) == "host"
