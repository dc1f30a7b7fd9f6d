"""One module per command. `cli.main` registers them.

Each imports heavy libraries inside its function, so that `vptz --help` starts quickly.
"""
