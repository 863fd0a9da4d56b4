"""A FUSE file system of one file, whose reads are slow. The protocol is that of linux/fuse.h."""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import threading
import time
from pathlib import Path

from testbed import world

GETATTR, OPEN, READ, INIT = 3, 14, 15, 26
UNANSWERED = {2, 36, 42}  # FORGET, INTERRUPT and BATCH_FORGET
DELAY = 0.2


class SlowFile:
    def __init__(self, stack: contextlib.ExitStack, path: Path, data: bytes) -> None:
        self.reads = 0
        attributes = (1, len(data), 1, 0, 0, 0, 0, 0, 0, stat.S_IFREG | 0o444, 1, 0, 0, 0, 4096, 0)
        self._answers = {
            INIT: struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096),
            GETATTR: struct.pack("Q2I6Q10I", 3600, 0, 0, *attributes),
            OPEN: bytes(16),  # with no flag, so each open drops the cached page
            READ: data,
        }
        path.touch()
        device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={device},rootmode={stat.S_IFREG:o},user_id=0,group_id=0,allow_other"
        mount = ctypes.CDLL(None, use_errno=True).mount
        if mount(b"slow", bytes(path), b"fuse", 0, options.encode()):
            os.close(device)
            raise OSError(ctypes.get_errno(), "cannot mount a FUSE file")
        threading.Thread(target=self._serve, args=[device], daemon=True).start()
        stack.callback(world.sh, f"umount -l {path}")

    def _serve(self, device: int) -> None:
        with open(device, "r+b", 0) as link, contextlib.suppress(OSError):  # ENODEV at the end
            while request := link.read(1 << 16):
                _, operation, unique = struct.unpack_from("2IQ", request)
                if operation == READ:
                    self.reads += 1
                    time.sleep(DELAY)
                answer = self._answers.get(operation, b"")
                head = struct.pack("IiQ", 16 + len(answer), 0 if answer else -errno.ENOSYS, unique)
                if operation not in UNANSWERED:
                    with contextlib.suppress(FileNotFoundError):  # the reader was killed
                        link.write(head + answer)
