from darwo.cli.shared import JsonOption, ProjectOption, emit, open_project


def command(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Write darwo.toml, with every setting explained. One that is there is left alone.

    Example: darwo init --project ads
    """
    from darwo.settings.file import FILE_NAME
    from darwo.settings.template import template
    from darwo.tables.write import replacing

    path = open_project(project).root / FILE_NAME
    created = not path.exists()
    if created:
        with replacing(path) as file:
            file.write(template().encode())
    emit(
        as_json,
        {"path": str(path), "created": created},
        f"Wrote {path}. Next: darwo check YOUR_LOG"
        if created
        else f"{path} is there already, and was left as it is.",
    )
