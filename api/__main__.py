from vptz.app.cli.main import main

main()
