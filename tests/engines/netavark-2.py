#!/usr/bin/python3
"""
Podman 6 needs netavark 2. Where only netavark 1 can be installed, tests/run-engines puts this in
front of it. It answers "create", and rewrites the list of networks for the real one to connect.
"""

import json
import os
import subprocess
import sys

REAL = ["/usr/lib/podman/netavark-1", *sys.argv[1:]]

if {"setup", "teardown"} & set(sys.argv):
    request = json.load(sys.stdin)
    request["networks"] = {network.pop("name"): network for network in request["networks"]}
    sys.exit(subprocess.run(REAL, input=json.dumps(request), text=True).returncode)
if sys.argv[-1] != "create":
    os.execv(REAL[0], REAL)
request = json.load(sys.stdin)
network, used = request["network"], request["used"]
if network["name"] in used["names"]:
    sys.exit(print(json.dumps({"error": "network already exists"})) or 1)
number = next(n for n in range(1, 250) if f"podman{n}" not in (used["interfaces"] or []))
network["network_interface"] = network.get("network_interface") or f"podman{number}"
network["subnets"] = network.get("subnets") or [{"subnet": f"10.89.{number}.0/24"}]
network["ipam_options"] = {"driver": "host-local"}
for subnet in network["subnets"]:
    subnet["gateway"] = subnet["subnet"].rpartition(".")[0] + ".1"
print(json.dumps(network))
