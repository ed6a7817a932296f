from healer.cli.app import main

main()
