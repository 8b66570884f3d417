import socket

import pytest


@pytest.fixture
def serve(cli, tmp_path):
    return lambda *options: cli("serve", "--project", tmp_path, *options)


def test_no_champion_says_how_to_make_one_and_leaves_nothing(serve, tmp_path):
    result = serve("--port", 0)
    assert result.returncode == 2
    assert "darwo promote" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_busy_port_is_named(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = serve("--port", port)
    assert result.returncode == 2
    assert f"port {port} of 127.0.0.1: Address already in use" in result.stderr


def test_two_experiments_at_once_are_refused(serve):
    result = serve("--study", "filter", "--challenger-share", 0.1)
    assert result.returncode == 2
    assert "one experiment" in result.stderr
