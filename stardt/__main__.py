from stardt.cli import main

main()
