"""Hands Town the pipes of an MCP server on stdio, and becomes that server: `relay.py SOCKET COMMAND...`."""

import os
import socket
import sys

if __name__ == "__main__":
    (server_reads, town_writes), (town_reads, server_writes) = os.pipe(), os.pipe()
    with socket.socket(socket.AF_UNIX) as town:
        town.connect(sys.argv[1])
        socket.send_fds(town, [b"stdio\n"], [0, 1, town_reads, town_writes])
    os.dup2(server_reads, 0)
    os.dup2(server_writes, 1)
    os.execvp(sys.argv[2], sys.argv[2:])
