"""A custom handler that does what the words in its input say."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAIR = threading.Barrier(2)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = str(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["Data"])
        if "crash" in data:
            os._exit(1)
        if "meet" in data:
            PAIR.wait(10)
        self.send_response(500 if "fail" in data else 200)
        self.end_headers()
        answer = [] if "array" in data else {"Outputs": {}, "Logs": [self.path]}
        self.wfile.write(json.dumps(answer).encode())


if __name__ == "__main__":
    if "BROKEN" in os.environ:
        sys.exit("a setting is broken")
    print(json.dumps(dict(os.environ)), flush=True)
    port = int(os.environ["FUNCTIONS_CUSTOMHANDLER_PORT"])
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
