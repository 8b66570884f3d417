"""Running the service: one process follows the registry and keeps the workers alive.

BentoML's own supervisor takes up to ten seconds to replace a worker and leaves its workers
running when it is killed, and each of them would have to import and poll MLflow.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.multiprocess import mark_process_dead

from darwo.errors import DarwoError, InputError
from darwo.feature_repo.config import read_config
from darwo.project import Project
from darwo.serving import deployment
from darwo.serving.background import repeating
from darwo.serving.routing.follower import following

CHECK_SECONDS = 0.2
STOP_SECONDS = 30
# Metrics are mapped files, and on a full disk a write to one would kill the worker.
_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None

log = logging.getLogger(__name__)


@contextmanager
def launch(project: Project, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve the project's champion. Yields the URL once all workers are warm; port 0 picks one."""
    read_config(project)  # A store that is down only degrades /weight. A wrong file stops here.
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="darwo-", dir=_MEMORY)))
        deployment.write_settings(folder, project)
        stack.enter_context(following(project, folder / deployment.ROUTING_FILE))
        pool = _Pool(project, listener, folder)
        stack.callback(pool.stop)
        pool.start()
        stack.enter_context(repeating(pool.replace_dead, CHECK_SECONDS, "Cannot start a worker"))
        yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


@contextmanager
def stoppable() -> Iterator[None]:
    """Lets SIGTERM, SIGHUP and Ctrl-C end the block quietly, with its clean-up done."""
    stops = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        stops.append(signal.SIGHUP)
    before = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Choose another --port or --host."
        ) from None


class _Worker:
    def __init__(self, root: Path, listener: socket.socket, folder: Path) -> None:
        self.lifeline, theirs = socket.socketpair()
        with theirs:
            shared = (listener.fileno(), theirs.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "darwo.serving.http.worker", *map(str, shared)],
                cwd=root,
                env=os.environ
                | {
                    deployment.FOLDER_VARIABLE: str(folder),
                    "PROMETHEUS_MULTIPROC_DIR": str(folder),
                    "PROMETHEUS_MULTIPROCESS_DIR": str(folder),  # Or Feast makes another.
                    "BENTOML_HOME": str(folder / "bentoml"),
                },
                pass_fds=shared,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the supervisor, which drains them.
            )


class _Pool:
    def __init__(self, project: Project, listener: socket.socket, folder: Path) -> None:
        self._project = project
        self._listener = listener
        self._folder = folder
        self._workers: list[_Worker] = []

    def start(self) -> None:
        for _ in range(self._project.settings.serving.workers):
            self._workers.append(self._new_worker())
        if not all(worker.lifeline.recv(1) for worker in self._workers):
            raise DarwoError("A worker failed to start. The cause is printed above.")

    def replace_dead(self) -> None:
        for place, worker in enumerate(self._workers):
            if (status := worker.process.poll()) is not None:
                log.warning("Worker %d ended (%d). Starting another.", worker.process.pid, status)
                worker.lifeline.close()
                mark_process_dead(worker.process.pid, str(self._folder))  # type: ignore[no-untyped-call]
                self._workers[place] = self._new_worker()

    def stop(self) -> None:
        self._listener.close()
        for worker in self._workers:
            worker.lifeline.close()
        for worker in self._workers:
            try:
                worker.process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                worker.process.kill()
                worker.process.wait()

    def _new_worker(self) -> _Worker:
        return _Worker(self._project.root, self._listener, self._folder)
