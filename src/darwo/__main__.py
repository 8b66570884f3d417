from darwo.cli.app import main

main()
