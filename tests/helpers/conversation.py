"""A transcript whose usage is given turn by turn, for tests of the context.

The model costs $5 for a million input tokens, $6.25 to write them, $0.50 to read them and $25 for output.
"""

import json

from builder import new_id, new_uuid

WRITE, READ, OUTPUT = 6.25e-6, 0.5e-6, 25e-6


class Conversation:
    def __init__(self, transcript):
        self.transcript = transcript
        self.id = transcript.id
        self.at = 0
        self.context = 0

    def turn(self, context, output=100, *, read=None, pause=10, blocks=(), usage=(), **fields):
        """Unless told otherwise it reads the last turn's context, and writes the rest."""
        self.at += pause
        read = min(self.context, context) if read is None else read
        self.context = context
        counts = {
            "input_tokens": 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": context - read,
            "output_tokens": output,
        }
        self.transcript.reply(self.at, content=list(blocks), usage=counts | dict(usage), **fields)

    def use(self, context, tool, result, output=100, input=None, **fields):
        """A turn that calls a tool, and the result."""
        call = {"type": "tool_use", "id": new_id("toolu"), "name": tool, "input": input or {}}
        self.turn(context, output, blocks=[*fields.pop("blocks", ()), call], **fields)
        self.transcript.result(self.at, call["id"], result)

    def read(self, context, path, text, **fields):
        self.use(context, "Read", text, input={"file_path": path}, **fields)

    def say(self, text="Go on.", **fields):
        self.transcript.prompt(self.at, text, **fields)

    def attach(self, text, **attachment):
        self.transcript.row(
            "attachment", self.at, attachment=attachment, rendered=[{"content": text}]
        )

    def instruct(self, path, text):
        self.attach(text, type="instructions", files=[{"path": str(path), "content": text}])

    def load(self, system_bytes, **tool_bytes):
        """A system prompt and tool definitions whose JSON has exactly those sizes."""

        def padded(size, key, **fields):
            return {**fields, key: "." * (size - len(json.dumps({**fields, key: ""})))}

        shape = {
            "system": [padded(system_bytes, "text")],
            "tools": [padded(size, "description", name=name) for name, size in tool_bytes.items()],
        }
        name = new_uuid()
        # These rows are outside the chain of parents.
        self.transcript.row("api-request-shape", self.at, uuid=None, shapeHash=name, shape=shape)
        self.transcript.row("api-request", self.at, uuid=None, id=new_uuid(), shapeHash=name)

    def compact(self, summary):
        self.transcript.row("system", self.at, subtype="compact_boundary")
        self.say(summary, isCompactSummary=True)
