from tnframe.cli import main

main()
