"""Where metrics are served, and what odd clients get."""

import contextlib
import gzip
import os
import shutil
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scraping import TOP, Exporter, Page

from harness import MIB
from harness.polling import TIMEOUT

pytestmark = pytest.mark.sim_only

REQUEST = b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n"


@pytest.fixture
def exporter(bare_node):
    return Exporter(bare_node)


def gpumemd(node, *arguments):
    return node.run([node.build.gpumemd, "--socket", node.folder / "other", *arguments])


def tcp_sockets(pid):
    tables = [path for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    rows = [line.split() for path in tables for line in path.read_text().splitlines()[1:]]
    links = {os.path.realpath(fd).rpartition("/")[2] for fd in Path(f"/proc/{pid}/fd").iterdir()}
    return links & {f"socket:[{row[9]}]" for row in rows}


def test_it_is_off_by_default_and_the_flag_overrides_the_file(bare_node):
    config = "metrics_listen = localhost:0\n"
    assert not tcp_sockets(bare_node.start_daemon().pid)
    bare_node.daemon.stop()

    daemon = bare_node.start_daemon("--metrics-listen", "off", config=config)
    bare_node.query("ps")
    assert not tcp_sockets(daemon.pid)
    daemon.stop()

    exporter = Exporter(bare_node, config, listen=None)
    assert len(tcp_sockets(exporter.daemon.pid)) == 1
    assert exporter.scrape().value("gpumemd_build_info") == 1


def test_ipv6(bare_node):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    assert Exporter(bare_node, listen="[::1]:0").scrape().value("gpumemd_build_info") == 1


@pytest.mark.parametrize("text", ["127.0.0.1:9477", "[::1]:9477", ":9477", "off"])
def test_an_address_reads_back(bare_node, text):
    result = gpumemd(bare_node, "--check-config", "--config", os.devnull, "--metrics-listen", text)
    assert f"metrics_listen = {text}\n" in result.stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9477", "does not end in a port"),
        ("127.0.0.1:", "does not end in a port"),
        ("127.0.0.1:65536", "does not end in a port"),
        ("127.0.0.1:-1", "does not end in a port"),
        ("127.0.0.1:9477/metrics", "does not end in a port"),
        ("node.invalid:9477", "names are not looked up"),
        ("::1:9477", "[::1]:9477"),
        ("[:9477", "does not start with an IP address"),
        ("1" * 300 + ":1", "does not start with an IP address"),
    ],
)
def test_a_bad_address_is_refused_by_name(bare_node, text, cause):
    result = gpumemd(bare_node, "--check-config", "--metrics-listen", text)
    assert result.returncode == 2 and "--metrics-listen" in result.stderr and cause in result.stderr
    (bare_node.folder / "bad.conf").write_text(f"\nmetrics_listen = {text}\n")
    result = gpumemd(bare_node, "--check-config", "--config", "bad.conf")
    assert result.returncode == 1 and "bad.conf:2" in result.stderr and cause in result.stderr


def test_a_window_longer_than_is_kept_is_refused(bare_node):
    (bare_node.folder / "bad.conf").write_text("metrics_window = 6m\n")
    result = gpumemd(bare_node, "--check-config", "--config", "bad.conf")
    assert result.returncode == 1 and "above the maximum of 5m" in result.stderr


def test_a_taken_port_stops_the_start_and_is_free_at_once_after_a_stop(exporter):
    node, address = exporter.node, "{}:{}".format(*exporter.address)
    result = gpumemd(node, "--config", os.devnull, "--metrics-listen", address)
    assert result.returncode == 1 and f"cannot serve metrics on {address}" in result.stderr
    assert not (node.folder / "other").exists()

    exporter.scrape()
    with socket.create_connection(exporter.address):
        assert exporter.daemon.stop() == 0
    assert Exporter(node, listen=address).scrape().value("gpumemd_build_info") == 1


def test_paths_methods_and_compression(exporter):
    response, body = exporter.request("/metrics?x=1")
    assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert Page(body.decode()).value("gpumemd_build_info") == 1

    response, body = exporter.request(headers={"Accept-Encoding": "br;q=0, GZIP, zstd;q=0"})
    assert response.headers["Content-Encoding"] == "gzip"
    assert Page(gzip.decompress(body).decode()).value("gpumemd_build_info") == 1
    response, _ = exporter.request(headers={"Accept-Encoding": "gzip; q=0.0, identity"})
    assert "Content-Encoding" not in response.headers

    cases = [("/metrics", "HEAD", 200), ("/", "GET", 200), ("/x", "GET", 404), ("/", "POST", 405)]
    for path, method, status in cases:
        assert exporter.request(path, method)[0].status == status


def test_nonsense_gets_no_page(exporter):
    for data in [
        b"\x16\x03\x01\x02\x00" + bytes(range(256)),
        b"GET /" + b"a" * 100_000,
        b"GET /metrics HTTP/9.9\r\n\r\n",
        b"POST /metrics HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999999\r\n\r\nabc",
    ]:
        answer = b""
        client = socket.create_connection(exporter.address, TIMEOUT)
        with client, contextlib.suppress(OSError):
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            answer = client.makefile("rb").read()
        assert b"gpumem_" not in answer
    assert exporter.scrape().value("gpumemd_build_info") == 1


def test_stuck_clients_hold_up_neither_jobs_nor_scrapes_nor_the_stop(exporter):
    job = exporter.node.job()
    with contextlib.ExitStack() as stack:
        for i in range(200):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            client.connect(exporter.address)
            client.sendall([b"", REQUEST[:-5], REQUEST, REQUEST][i % 4])
            if i % 4 == 3:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.close()
        job.call("alloc", 2 * MIB)
        assert exporter.node.query("show", job.pid)["gpus"][0]["allocated_bytes"] == 2 * MIB
        exporter.shows("gpumem_process_allocated_bytes", 2 * MIB)
        assert len(tcp_sockets(exporter.daemon.pid)) <= 65
        assert exporter.daemon.stop() == 0


def test_a_new_client_takes_the_place_of_the_oldest(exporter):
    with contextlib.ExitStack() as stack:
        address = exporter.address
        idle = [stack.enter_context(socket.create_connection(address, TIMEOUT)) for _ in range(32)]
        exporter.scrape()
        # The newest outlasts the oldest, so that was no timeout.
        assert idle[0].recv(1) == b""
        idle[-1].sendall(REQUEST)
        assert b"gpumemd_build_info" in idle[-1].makefile("rb").read()


def test_a_silent_client_is_dropped(exporter):
    with socket.create_connection(exporter.address, TIMEOUT) as client:
        client.sendall(REQUEST[:-5])
        assert client.recv(1) == b""


def test_both_encodings_follow_a_change_and_a_slow_reader_gets_its_page_whole(exporter):
    def packed_page():
        _, body = exporter.request(headers={"Accept-Encoding": "gzip"})
        return Page(gzip.decompress(body).decode())

    generator = [exporter.node.build.testbin / "gpumemd-load", "memory", "200", "1", "0", "0"]
    assert exporter.node.spawn(generator, traced=False).read_line() == "applied"
    exporter.shows("gpumemd_connections", 200)
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.settimeout(TIMEOUT)
        slow.connect(exporter.address)
        slow.sendall(REQUEST)
        start = slow.recv(1)
        assert packed_page().value("gpumemd_connections") == 200

        exporter.node.job()
        exporter.shows("gpumemd_connections", 201)
        assert packed_page().value("gpumemd_connections") == 201
        _, _, body = (start + slow.makefile("rb").read()).partition(b"\r\n\r\n")
    assert Page(body.decode()).value("gpumemd_connections") == 200


def test_a_stop_in_the_middle_of_scrapes(exporter):
    def scrape_until_refused():
        with contextlib.suppress(OSError):
            while True:
                with socket.create_connection(exporter.address, TIMEOUT) as client:
                    client.sendall(REQUEST)
                    client.makefile("rb").read()

    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(scrape_until_refused)
        try:
            exporter.shows("gpumemd_nvml_up", 1)
        finally:
            status = exporter.daemon.stop()
    assert status == 0


def test_the_drop_in_lets_the_service_use_the_network(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    unit = tmp_path / "gpumemd.service"
    unit.write_text((TOP / "systemd/gpumemd.service.in").read_text().replace("@prefix@", "/usr"))

    def findings():
        argv = ["systemd-analyze", "security", "--offline=true", unit]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    assert "cannot allocate Internet sockets" in findings()
    assert "blocks all IP address ranges" in findings()
    (tmp_path / "gpumemd.service.d").mkdir()
    shutil.copy(TOP / "systemd/metrics.conf", tmp_path / "gpumemd.service.d")
    for text in ("may allocate Internet", "may allocate local", "cannot allocate packet"):
        assert text in findings()
    assert "blocks all IP address ranges" not in findings()
