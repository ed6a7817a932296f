"""EC2's DescribeInstances over prepared XML: ec2.py PORT. moto would take longer than what is being measured.

PUT /instances changes records, as {id: xml, or null to forget it}. GET /calls returns when each call came.
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PROLOGUE = b'<?xml version="1.0" encoding="UTF-8"?>\n'
REQUEST_ID = "00000000-0000-4000-8000-000000000000"


def page(reservations: list[bytes], token: int | None = None) -> tuple[int, bytes]:
    head = f'<DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>{REQUEST_ID}'
    tail = f"</reservationSet>{f'<nextToken>{token}</nextToken>' if token else ''}</DescribeInstancesResponse>"
    return 200, b"".join([PROLOGUE, head.encode(), b"</requestId><reservationSet>", *reservations, tail.encode()])


def refusal(code: str, message: str) -> tuple[int, bytes]:
    error = f"<Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors>"
    return 400, PROLOGUE + f"<Response>{error}<RequestID>{REQUEST_ID}</RequestID></Response>".encode()


class Account:
    def __init__(self) -> None:
        self.calls: list[float] = []
        self._instances: dict[str, bytes] = {}
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()

    def change(self, records: dict[str, str | None]) -> None:
        with self._lock:
            merged = self._instances | {key: xml and xml.encode() for key, xml in records.items()}
            self._instances = {key: xml for key, xml in merged.items() if xml}
            named = {key: xml.partition("<privateDnsName>")[2].partition(".")[0] for key, xml in records.items() if xml}
            self._names = self._names | named

    def answer(self, query: dict[str, str]) -> tuple[int, bytes]:
        self.calls.append(time.monotonic())
        instances = self._instances
        ids = [value for key, value in query.items() if key.startswith("InstanceId.")]
        filters = {value for key, value in query.items() if key.startswith("Filter.") and key.endswith(".Name")}
        if len(filters) == 1 and filters <= {"private-dns-name", "instance-id"}:
            values = {value.partition(".")[0] for key, value in query.items() if ".Value." in key}
            return page(
                [instances[key] for key, name in self._names.items() if key in instances and {key, name} & values]
            )
        # Every instance has Karpenter's tags, so that filter leaves out none.
        if query.get("Action") != "DescribeInstances" or filters - {"tag-key"}:
            return refusal(
                "UnsupportedOperation", "The benchmarks' EC2 only describes instances, by tag key, name or ID"
            )
        if not ids:
            start = int(query.get("NextToken", 0))
            end = start + min(int(query["MaxResults"]), 1000) if "MaxResults" in query else len(instances)
            return page(list(instances.values())[start:end], end if end < len(instances) else None)
        if "MaxResults" in query:
            return refusal("InvalidParameterCombination", "instancesSet cannot be used with maxResults")
        if unknown := [each for each in ids if each not in instances]:
            subject, verb = ("IDs", "do") if len(unknown) > 1 else ("ID", "does")
            message = f"The instance {subject} '{', '.join(unknown)}' {verb} not exist"
            return refusal("InvalidInstanceID.NotFound", message)
        return page([instances[each] for each in ids])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    account = Account()

    def do_POST(self) -> None:
        self._send(*self.account.answer(dict(parse_qsl(self._body().decode()))))

    def do_PUT(self) -> None:
        self.account.change(json.loads(self._body()))
        self._send(200, b"")

    def do_GET(self) -> None:
        self._send(200, json.dumps(self.account.calls).encode(), "application/json")

    def log_message(self, *arguments) -> None:
        pass

    def _body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"]))

    def _send(self, status: int, body: bytes, kind: str = "text/xml;charset=UTF-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
