from plumbfit.cli import main

main()
