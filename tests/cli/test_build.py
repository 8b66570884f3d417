def test_no_champion_says_how_to_make_one(cli, tmp_path):
    result = cli("build", "--project", tmp_path)
    assert result.returncode == 2
    assert "darwo promote" in result.stderr
