"""The command line: a file for each command. Heavy packages are imported where they are used."""
