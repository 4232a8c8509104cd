from sinknode.cli import main

main(prog_name="sinknode")
