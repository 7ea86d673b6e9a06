"""Requests whose parts have round sizes as JSON. Opus 4.8 costs $5, $6.25, $0.50 and $25."""

import json

from builder import OPUS, stamp


def padded(block, field, size):
    bare = len(json.dumps({**block, field: ""}, separators=(",", ":")))
    return {**block, field: "x" * (size - bare)}


def text(size, word=""):
    block = padded({"type": "text"}, "text", size - len(word))
    return block | {"text": block["text"] + word}


def tool(name, size, **more):
    return padded({"name": name, "input_schema": {"type": "object"}, **more}, "description", size)


def conversation(**changes):
    """40,000 bytes: tools 8,000 and 12,000, system 10,000, then 4,000, 1,000, 3,000 and 2,000."""
    call = padded({"type": "tool_use", "name": "read", "input": {}}, "id", 1000)
    result = padded({"type": "tool_result", "tool_use_id": "1"}, "content", 3000)
    return {
        "model": OPUS,
        "tools": [tool("read", 8000), tool("mcp__depot__stock", 12000)],
        "system": [text(10000) | {"cache_control": {"type": "ephemeral"}}],
        "messages": [
            {"role": "user", "content": text(4000)["text"]},
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result, text(2000)]},
        ],
    } | changes


def captured(request, fresh=0, written=0, read=0, at=0, content=(), **usage):
    counts = {"input_tokens": fresh, "output_tokens": 100}
    counts |= {"cache_creation_input_tokens": written, "cache_read_input_tokens": read}
    response = {"id": f"msg_{at}", "content": list(content), "usage": counts | usage}
    return {"captured_at": stamp(at), "request": request, "response": response}


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))
    return path
