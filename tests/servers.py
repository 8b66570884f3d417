"""Real servers on loopback. Their fixtures skip where one is absent."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest
import redis

START_SECONDS = 180


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Server:
    """A process group that can be frozen, killed and started again on the same port."""

    stop_signal = signal.SIGKILL

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.password = f"pw{secrets.token_hex(8)}"
        self.options = {}

    def start(self):
        log = self.folder / "server.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [str(part) for part in self.command()],
                cwd=self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self.options,
            )
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                pytest.fail(f"{type(self).__name__} did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, self.stop_signal)
            self.process.wait()

    @contextmanager
    def frozen(self):
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()


class Redis(Server):
    """It needs a password, and keeps its data through a kill."""

    def command(self):
        address = ["--bind", "127.0.0.1", "--port", self.port]
        return ["redis-server", *address, "--requirepass", self.password, "--appendonly", "yes"]

    def client(self):
        return redis.Redis("127.0.0.1", self.port, password=self.password, retry=None)

    def answers(self):
        with suppress(redis.RedisError), self.client() as client:
            return client.ping()

    def configure(self, project_folder, feast_project="shop"):
        """Write the feature_store.yaml that makes this server a project's online store."""
        Path(project_folder).mkdir(exist_ok=True)
        Path(project_folder, "feature_store.yaml").write_text(
            f"project: {feast_project}\nprovider: local\nregistry: registry.db\n"
            "entity_key_serialization_version: 3\nonline_store:\n  type: redis\n"
            f"  connection_string: 127.0.0.1:{self.port},password={self.password}\n"
        )


class PostgreSQL(Server):
    stop_signal = signal.SIGQUIT

    def __init__(self, folder, programs):
        super().__init__(folder)
        self.programs = programs
        (self.folder / "password").write_text(self.password)
        if os.getuid() == 0:  # PostgreSQL refuses to run as root.
            self.options = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")
        login = ["--username=mlflow", "--auth=scram-sha-256", "--pwfile=password"]
        subprocess.run(
            [programs / "initdb", "--no-sync", "--encoding=UTF8", *login, "data"],
            cwd=self.folder,
            check=True,
            capture_output=True,
            **self.options,
        )

    @property
    def uri(self):
        return f"postgresql+psycopg2://mlflow:{self.password}@127.0.0.1:{self.port}/postgres"

    def online_store(self):
        """As a feature_store.yaml names it."""
        login = {"user": "mlflow", "password": self.password, "database": "postgres"}
        address = {"host": "127.0.0.1", "port": self.port, "sslmode": "disable"}
        return {"type": "postgres", "db_schema": "public", **address, **login}

    def command(self):
        address = ["-h", "127.0.0.1", "-p", self.port, "-k", ""]
        return [self.programs / "postgres", "-D", "data", "-F", *address]

    def answers(self):
        ask = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(ask).returncode == 0


class WebServer(Server):
    @property
    def uri(self):
        return f"http://127.0.0.1:{self.port}"

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.uri}/health", trust_env=False).is_success


class FeatureServer(WebServer):
    """`feast serve`, on the repository in its folder."""

    def command(self):
        feast = Path(sys.executable).with_name("feast")
        return [feast, "serve", "--host", "127.0.0.1", "--port", self.port]


class MLflow(WebServer):
    """A tracking server that also serves the artifacts."""

    def __init__(self, folder, database_uri):
        super().__init__(folder)
        self.database_uri = database_uri
        self.options = {"env": os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}}

    def command(self):
        return [
            *(sys.executable, "-m", "mlflow", "server", "--workers", 1),
            *("--host", "127.0.0.1", "--port", self.port),
            *("--backend-store-uri", self.database_uri),
            *("--artifacts-destination", self.folder / "artifacts"),
        ]


class GuardedMLflow(MLflow):
    """With basic authentication, and no permission but on what a user created."""

    def __init__(self, folder):
        super().__init__(folder, f"sqlite:///{folder}/mlflow.db")
        (self.folder / "auth.ini").write_text(
            "[mlflow]\ndefault_permission = NO_PERMISSIONS\n"
            f"database_uri = sqlite:///{folder}/auth.db\n"
            f"admin_username = admin\nadmin_password = {self.password}\n"
        )
        self.options["env"] |= {
            "MLFLOW_AUTH_CONFIG_PATH": str(self.folder / "auth.ini"),
            "MLFLOW_FLASK_SERVER_SECRET_KEY": self.password,
        }

    def command(self):
        return [*super().command(), "--app-name", "basic-auth"]

    def add_user(self, name):
        httpx.post(
            f"{self.uri}/api/2.0/mlflow/users/create",
            json={"username": name, "password": self.password},
            auth=("admin", self.password),
            trust_env=False,
            timeout=60,
        ).raise_for_status()
        return name


@pytest.fixture
def redis_server(tmp_path_factory):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def postgresql_server():
    """Shared, so give each test names of its own, and leave the server running."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not any(found) or not find_spec("psycopg2") or not find_spec("psycopg"):
        pytest.skip("PostgreSQL, psycopg or psycopg2 is not installed")
    programs = Path(next(filter(None, found))).resolve().parent
    # Not under pytest's folder, which only the user who runs the tests may enter.
    with (
        TemporaryDirectory(prefix="darwo-postgres-") as folder,
        PostgreSQL(folder, programs) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory, postgresql_server):
    """Shared, so give each test a model_name of its own, and leave the server running."""
    with MLflow(tmp_path_factory.mktemp("mlflow"), postgresql_server.uri) as server:
        yield server
