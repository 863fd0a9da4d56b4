"""A container in another process's user and network namespaces, as a pod's member is."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from .container import Container, Spec


class Member(Container):
    def __init__(self, pod: int, spec: Spec, argv: Sequence[object]) -> None:
        self.pod = pod
        super().__init__(spec, argv, lambda _: contextlib.nullcontext())

    def _must(self, *argv: str, **options: Any) -> None:
        if argv[0] == "create":
            path = self.bundle / "config.json"
            config = json.loads(path.read_text())
            linux = config["linux"]
            del linux["uidMappings"], linux["gidMappings"]
            for namespace in linux["namespaces"]:
                if name := {"user": "user", "network": "net"}.get(namespace["type"]):
                    namespace["path"] = f"/proc/{self.pod}/ns/{name}"
            path.write_text(json.dumps(config))
        super()._must(*argv, **options)
