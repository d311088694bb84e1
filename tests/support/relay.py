"""A socket in front of another, whose connections can be cut."""

import contextlib
import socket
import threading


def _socket_for(address):
    return socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Relay:
    """An address is a path, or a host and a port. Leaving the block cuts every connection."""

    def __init__(self, address, upstream):
        self._upstream, self._open, self._is_cut = upstream, set(), False
        self._listener = _socket_for(address)
        self._listener.bind(address)
        self.address, self.bytes_sent = self._listener.getsockname(), 0

    def __enter__(self):
        self._listener.listen(128)
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._cut_all()

    @contextlib.contextmanager
    def cut(self):
        self._is_cut = True
        self._cut_all()
        try:
            yield
        finally:
            self._is_cut = False

    def _cut_all(self):
        for each in list(self._open):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with near, _socket_for(self._upstream) as far, contextlib.suppress(OSError):
            if self._is_cut:
                return
            far.connect(self._upstream)
            for each in (near, far):
                if each.family == socket.AF_INET:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open |= {near, far}
            back = threading.Thread(target=self._copy, args=(far, near, False), daemon=True)
            back.start()
            self._copy(near, far, True)
            back.join()
            self._open -= {near, far}

    def _copy(self, source, destination, counted):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                self.bytes_sent += len(data) * counted
                destination.sendall(data)
        with contextlib.suppress(OSError):
            destination.shutdown(socket.SHUT_WR)
