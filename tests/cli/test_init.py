import json

from darwo.settings.template import template


def test_init_writes_the_settings_and_never_replaces_them(cli, tmp_path):
    path = tmp_path / "new" / "darwo.toml"
    first = cli("init", "--project", path.parent, "--json")
    assert json.loads(first.stdout) == {"path": str(path), "created": True}
    assert path.read_text() == template()

    path.write_text("slots = 3\n")
    again = cli("init", "--project", path.parent)
    assert (again.returncode, path.read_text()) == (0, "slots = 3\n")
    assert "already" in again.stdout
