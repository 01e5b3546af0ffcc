"""`container`: runs a command in an image, with podman or Docker.

    runner -> relay.py -> the engine's `run` -> init.py -> the command

The engine may be in a virtual machine, so the relay and init share only its standard input and output.
"""
