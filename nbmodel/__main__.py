from nbmodel.cli import main

main()
