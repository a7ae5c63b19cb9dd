"""A Python worker's end of the socket on which it is asked to take steps."""

import json
import os
import socket


def requests(connection):
    answer(connection)
    for line in connection.makefile():
        yield line.rstrip("\n").split(" ", 1)


def answer(connection, **figures):
    connection.sendall(json.dumps({"pid": os.getpid(), **figures}).encode() + b"\n")


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    return connection
