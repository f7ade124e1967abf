from _simak_command import main

main()
