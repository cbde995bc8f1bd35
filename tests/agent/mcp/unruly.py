"""A stdio server of the older era that breaks the rules, as the SDK's would not.

It starts in a few milliseconds. `tools.json` in its folder, if there is one, is its list.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

TOOLS = [
    {"name": "act", "inputSchema": {"type": "object"}},
    {
        "name": "look",
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    },
]


def note_process(pid):
    with open("pids", "a") as file:
        print(pid, file=file)


def call(orders):
    print(orders.get("log", "") * orders.get("times", 1), file=sys.stderr, flush=True)
    print(orders.get("print", ""), flush=True)
    if orders.get("child"):
        note_process(subprocess.Popen(["sleep", "60"]).pid)
    if orders.get("hang"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(60)
    if "exit" in orders:
        os._exit(orders["exit"])
    if "variable" in orders:
        print(os.environ[orders["variable"]], file=sys.stderr, flush=True)
        return os.environ[orders["variable"]]
    if "descriptor" in orders:
        return str(os.path.exists(f"/proc/self/fd/{orders['descriptor']}"))
    if "size" in orders:
        return "x" * orders["size"]
    if orders.get("half_pair"):
        return "cut \ud83d"
    return json.dumps({"pid": os.getpid(), "argv": sys.argv[1:], "variables": list(os.environ)})


def answer(request):
    match request["method"]:
        case "initialize":
            info = {"name": "unruly", "version": "1"}
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            }
        case "tools/list":
            if Path("begs.json").exists():
                print(Path("begs.json").read_text(), flush=True)
                print(sys.stdin.readline(), file=sys.stderr, flush=True)
            listed = Path("tools.json")
            return {"tools": json.loads(listed.read_text()) if listed.exists() else TOOLS}
        case "tools/call":
            return {"content": [{"type": "text", "text": call(request["params"]["arguments"])}]}
    if "fragile" in sys.argv:
        sys.exit("unknown method")
    return None


if __name__ == "__main__":
    note_process(os.getpid())
    if Path("hang").exists():
        time.sleep(60)
    if Path("crash").exists():
        sys.exit("no database")
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request)
            unknown = {"error": {"code": -32601, "message": "unknown method"}}
            reply = {"result": result} if result else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
