from sion.cli import main

main()
