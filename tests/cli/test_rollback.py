from tests.projects import register


def test_it_restores_the_previous_champion_and_says_how_to_undo_that(cli, project):
    for _ in range(2):
        register(project)
        promoted = cli("promote", "--project", project.root)
    assert "Version 2 is the champion, in place of version 1." in promoted.stdout

    restored = cli("rollback", "--project", project.root)
    assert "Version 1 is the champion again" in restored.stdout
    assert "darwo promote 2" in restored.stdout
    assert cli("rollback", "--project", project.root).returncode == 2
