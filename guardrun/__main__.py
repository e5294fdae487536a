from guardrun.cli import main

main()
