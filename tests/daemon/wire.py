"""The daemon's protocol with dicts for messages, laid out by the .proto files themselves."""

import json
import re
import socket
import struct
import time
from pathlib import Path

from harness.polling import TIMEOUT

SOURCE = "".join(p.read_text() for p in (Path(__file__).parents[2] / "proto").glob("*.proto"))
SOURCE = re.sub(r"//.*", "", SOURCE)
ENUMS = {name: int(n) for name, n in re.findall(r"([A-Z_]+) = (\d+);", SOURCE)}
MESSAGES = {
    name: {
        field: (int(number), kind, bool(repeated))
        for repeated, kind, field, number in re.findall(r"(repeated )?(\w+) (\w+) = (\d+);", body)
    }
    for name, body in re.findall(r"^message (\w+) \{(\}|.*?^\})", SOURCE, re.S | re.M)
}
CAPTURE_MAGIC = b"\x89GPUMEM\n"


def varint(value):
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def delimited(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def encode_field(number, kind, value):
    if kind in MESSAGES:
        return delimited(number, value if isinstance(value, bytes) else encode(kind, value))
    if kind in ("string", "bytes"):
        return delimited(number, value if isinstance(value, bytes) else value.encode())
    if kind == "fixed64":
        return varint(number << 3 | 1) + struct.pack("<Q", value)
    if kind == "double":
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if kind.startswith("sint"):
        value = value << 1 ^ value >> 63
    return varint(number << 3) + varint(ENUMS[value] if isinstance(value, str) else value)


def encode(name, message):
    parts = []
    for field, value in message.items():
        number, kind, repeated = MESSAGES[name][field]
        parts += [encode_field(number, kind, item) for item in (value if repeated else [value])]
    return b"".join(parts)


def read_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def decode(name, data):
    """Fields at their default are missing, and packed columns stay bytes."""
    fields = {number: (field, *rest) for field, (number, *rest) in MESSAGES[name].items()}
    message, at = {}, 0
    while at < len(data):
        tag, at = read_varint(data, at)
        field, kind, repeated = fields[tag >> 3]
        if tag & 7 == 0:
            value, at = read_varint(data, at)
            value = value >> 1 ^ -(value & 1) if kind.startswith("sint") else value
        else:
            size, at = read_varint(data, at) if tag & 7 == 2 else (8, at)
            value, at = data[at : at + size], at + size
            if kind in MESSAGES:
                value = decode(kind, value)
            elif kind == "string":
                value = value.decode(errors="replace")
        message[field] = [*message.get(field, []), value] if repeated else value
    return message


def frame(payload):
    return struct.pack("<I", len(payload)) + payload


def request(**fields):
    return frame(encode("Request", fields))


def capture_events(data):
    assert data.startswith(CAPTURE_MAGIC)
    at, events = len(CAPTURE_MAGIC), []
    while at < len(data):
        end = at + 4 + struct.unpack_from("<I", data, at)[0]
        assert end <= len(data), "the capture stops inside an event"
        events.append(decode("Event", data[at + 4 : end]))
        at = end
    return events


def memory(*sizes):
    """A batch at site 1; a negative size is a free."""
    n = len(sizes)
    return {
        "base_ns": time.monotonic_ns(),
        "delta_ns": [0] * n,
        "op": [int(size < 0) for size in sizes],
        "site": [1] * n,
        "bytes": [abs(size) for size in sizes],
        "address_delta": [0] * n,
    }


def launches(n):
    columns = ["start_delta_ns", "duration_ns", "work", "stream", "bytes"]
    columns += [f"{shape}_{axis}" for shape in ("grid", "block") for axis in "xyz"]
    return {"base_ns": time.monotonic_ns(), **{column: [1] * n for column in columns}}


def launch_totals(work, count, n_timed=0, estimated_ns=0):
    """One row, in which every timed launch took the mean."""
    row = {"work": work, "count": count, "n_timed": n_timed, "estimated_ns": estimated_ns}
    row |= dict.fromkeys(("min_ns", "max_ns"), estimated_ns // count)
    row |= {f"{shape}_{axis}": 1 for shape in ("grid", "block") for axis in "xyz"}
    return {column: [value] for column, value in row.items()}


class Refused(Exception):
    def __init__(self, refusal, data=b""):
        super().__init__(refusal["message"])
        self.code = refusal["code"]
        self.data = data


class Connection:
    def __init__(self, sock):
        self.socket = sock
        sock.settimeout(TIMEOUT)

    @classmethod
    def to(cls, path):
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(str(path))
        return cls(sock)

    def __del__(self):
        self.close()

    def close(self):
        self.socket.close()

    def write(self, data):
        self.socket.sendall(data)

    def send(self, **fields):
        self.write(request(protocol_version=1, **fields))

    def report(self, **body):
        self.send(report=body)

    def _read(self, size):
        data = b""
        while len(data) < size:
            part = self.socket.recv(size - len(data))
            if not part:
                raise EOFError
            data += part
        return data

    def reply(self):
        return decode("Reply", self._read(struct.unpack("<I", self._read(4))[0]))

    def expect(self, kind):
        """Skips to the next reply of that kind. Raises Refused."""
        while kind not in (reply := self.reply()):
            if "refusal" in reply:
                raise Refused(reply["refusal"])
        return reply[kind]

    def chunks(self):
        parts = []
        while True:
            try:
                chunk = self.expect("chunk")
            except Refused as refused:
                refused.data = b"".join(parts)
                raise
            parts.append(chunk["data"])
            if chunk.get("last"):
                return b"".join(parts)

    def ask(self, topic, selector=None, **fields):
        self.send(query={"topic": f"TOPIC_{topic.upper()}", "selector": selector or {}, **fields})

    def answer(self):
        return json.loads(self.chunks())

    def query(self, topic, selector=None, **fields):
        self.ask(topic, selector, **fields)
        return self.answer()

    def rows(self, pid):
        rows = self.query("ps", all=True)["processes"]
        return sorted((row for row in rows if row["pid"] == pid), key=lambda row: row["key"])

    def introduce(self, uuid="GPU-1", instance=1, **hello):
        """Says Hello as an injector, and defines GPU 1 and site 1."""
        self.report(hello={"instance": instance, "started_ns": time.monotonic_ns(), **hello})
        self.report(definition={"id": 1, "gpu": {"uuid": uuid}})
        self.report(definition={"id": 1, "site": {"gpu": 1, "kind": "KIND_ALLOCATION"}})
        return self

    def answer_sync(self):
        sync = self.expect("sync")
        self.report(sample={"time_ns": time.monotonic_ns(), "sync": sync["id"]})
        return sync
