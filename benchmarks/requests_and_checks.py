"""Times the capture proxy and `context check`, on a mock and a repository that it makes itself."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "helpers"))
from fake_api import fake_api
from harness import CCWATCH, report, run

ROUNDS = 200


def stream(handler):
    handler.server.seen.clear()
    handler.begin_stream()
    handler.chunk(b'data: {"type": "message_start", "message": {}}\n\n')
    time.sleep(0.005)
    handler.chunk(b"")


def first_byte_ms(connection, body):
    started = time.perf_counter()
    connection.request("POST", "/v1/messages", body)
    response = connection.getresponse()
    response.read(1)
    elapsed = time.perf_counter() - started
    response.read()
    time.sleep(0.03)  # a client thinks between requests, while the proxy saves
    return elapsed * 1000


def proxy(folder):
    with fake_api() as api:
        api.answer = stream
        command = [CCWATCH, "request", "capture", "--port", "0", "--upstream", api.url]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, "--out", folder], **pipes) as process:
            try:
                ports = api.server_port, int(process.stdout.readline().rpartition(b":")[2])
                both = [http.client.HTTPConnection("127.0.0.1", port) for port in ports]
                for kilobytes in (100, 1000):
                    messages = [{"role": "user", "content": "x" * 968}] * kilobytes
                    body = json.dumps({"messages": messages}).encode()
                    pairs = ([first_byte_ms(each, body) for each in both] for _ in range(ROUNDS))
                    added = [through - direct for direct, through in pairs]
                    figures = f"{median(added):.1f} ms (p95 {quantiles(added, n=20)[-1]:.1f})"
                    report(f"added to the first byte, {kilobytes:,} kB request", figures)
            finally:
                process.terminate()


def check(root):
    """100,000 files in 10,000 folders, with 200 instruction files of 4 kB."""
    prose = "Keep *functions* small, and see `docs/style.md` or ask @team.\n\n" * 64
    for number in range(10_000):
        folder = root / f"package{number // 100}" / f"module{number}"
        folder.mkdir(parents=True)
        for name in range(10):
            (folder / f"file{name}.py").touch()
        if number % 50 == 0:
            (folder / "CLAUDE.md").write_text(prose)
    (root / "CLAUDE.md").write_text(prose)
    (root / "budget.toml").write_text('startup = 5000\n[limits]\n"**/CLAUDE.md" = 5000\n')

    command = [CCWATCH, "context", "check", "--budget", "budget.toml"]
    seconds = median(run(command, cwd=root).seconds for _ in range(7))
    report("context check, 100,000 files", f"{seconds:.2f} s")


def suite():
    with tempfile.TemporaryDirectory() as scratch:
        proxy(Path(scratch, "captures"))
        check(Path(scratch, "repository"))
