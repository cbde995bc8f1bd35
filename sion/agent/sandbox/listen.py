"""`listen.py PID DESCRIPTOR` listens in that process's network and sends the socket back.

It is a program of its own because a process with threads cannot enter a user namespace.
"""

import ctypes
import fcntl
import os
import socket
import sys

_NS_GET_USERNS = 0xB701


def main(pid: int, descriptor: int) -> None:
    library = ctypes.CDLL(None, use_errno=True)
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if library.setns(namespace, 0):
            raise OSError(os.strerror(ctypes.get_errno()))
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    socket.send_fds(socket.socket(fileno=descriptor), [b"."], [listener.fileno()])


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except OSError as error:
        sys.exit(str(error))
