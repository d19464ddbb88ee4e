"""Handing a worker's arrays to the training process without a copy there. A pipe is too slow to feed a GPU."""

import mmap
import os
import pickle
from multiprocessing.reduction import DupFd
from typing import Any

_ALIGNMENT = 64  # bytes


class InSharedMemory:
    """Sent to another process, once, it arrives as the item itself. It needs Linux.

    Torch's shared tensors would need gigabytes of /dev/shm, which containers seldom have.
    """

    def __init__(self, item: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._pickled = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
        self._spans = []
        with os.fdopen(os.memfd_create("batches"), "wb") as file:
            for buffer in buffers:
                self._spans.append(slice(file.tell(), file.tell() + buffer.raw().nbytes))
                file.write(buffer.raw())
                file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(b"\0")  # an empty file can't be mapped
            self._descriptor = DupFd(file.fileno())

    def __reduce__(self) -> tuple[Any, ...]:
        return _mapped, (self._pickled, self._descriptor, self._spans)


def _mapped(pickled: bytes, descriptor: Any, spans: list[slice]) -> Any:
    with os.fdopen(descriptor.detach(), "r+b") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0))
    return pickle.loads(pickled, buffers=[memory[span] for span in spans])
