from ktray.cli.main import main

main()
