"""A stand-in for the API on loopback, whose answers each test writes."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers, self.body))
        self.server.answer(self)

    do_GET = do_POST

    def log_message(self, *_):
        pass

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, value, status=200, headers=()):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        sized = {"Content-Type": "application/json", "Content-Length": len(data)}
        self.begin(status, sized | dict(headers))
        self.wfile.write(data)

    def begin_stream(self, headers=()):
        streamed = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        self.begin(200, streamed | dict(headers))

    def chunk(self, data):
        """An empty chunk ends the stream."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


@contextmanager
def fake_api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        server.answer = lambda handler: handler.reply({})
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
