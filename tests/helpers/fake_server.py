"""An MCP server of the old handshake, on stdio:  fake_server.py MANNER [PID_FILE]"""

import json
import os
import signal
import subprocess
import sys
import time

SCHEMA = {"type": "object", "properties": {"sku": {"type": "string", "description": "d" * 400}}}
PAGES = {
    None: {
        "tools": [{"name": "stock", "description": "s" * 800, "inputSchema": SCHEMA}],
        "nextCursor": "2",
    },
    "2": {"tools": [{"name": os.environ.get("TOOL", "order"), "inputSchema": {"type": "object"}}]},
}


def answer(request):
    given = request.get("params") or {}
    if request["method"] == "initialize":
        about = {"serverInfo": {"name": "depot", "version": "1"}, "instructions": "i" * 90}
        result = {"protocolVersion": given["protocolVersion"], "capabilities": {"tools": {}}}
        outcome = {"result": result | about}
    elif request["method"] == "tools/list":
        outcome = {"result": PAGES[given.get("cursor")]}
    else:
        outcome = {"error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request["id"], **outcome}


def main(manner, pid_file=None):
    if manner == "crash":
        sys.exit("DEPOT_URL is missing")
    if pid_file:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "300"])
        with open(pid_file, "w") as file:
            file.write(f"{os.getpid()} {child.pid}\n")
    if manner == "hang":
        time.sleep(300)
    print("Depot is starting", flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps(answer(request)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
