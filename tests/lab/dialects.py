"""How each service names a request, which requests change something, and what its errors look like."""

import json
import re
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import ClassVar
from urllib.parse import parse_qsl, unquote_plus
from xml.sax.saxutils import escape


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    body: bytes
    time: float  # time.monotonic() on arrival
    headers: dict[str, str] = field(repr=False)
    status: int | None = None  # None until answered, and for ever if hung or cut
    line: str = ""  # what a rule's regular expression is searched in
    write: bool = False
    action: str | None = None  # this and the next two: AWS only
    params: dict[str, str] = field(default_factory=dict)
    region: str | None = None

    @property
    def json(self):
        return json.loads(self.body) if self.body else None


class KubeDialect:
    REASONS: ClassVar = {400: "BadRequest", 410: "Expired", 422: "Invalid", 500: "InternalError", 504: "Timeout"}

    def describe(self, request: Request, target: str) -> None:
        request.line = f"{request.method} {unquote_plus(target)}"
        # A review is a POST that only asks a question.
        request.write = request.method not in ("GET", "HEAD") and not re.search(
            r"/selfsubject\w*reviews$", request.path
        )

    def error(self, request: Request, status: int, code: str | None, message: str) -> tuple[str, str]:
        reason = code or self.REASONS.get(status) or HTTPStatus(status).phrase.replace(" ", "")
        body = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        return "application/json", json.dumps(body | {"message": message, "reason": reason, "code": status})


class AwsDialect:
    CODES: ClassVar = {
        400: "InvalidParameterValue",
        401: "AuthFailure",
        403: "UnauthorizedOperation",
        429: "RequestLimitExceeded",
        503: "RequestLimitExceeded",
    }

    def describe(self, request: Request, target: str) -> None:
        request.params = request.query | dict(parse_qsl(request.body.decode(), keep_blank_values=True))
        request.action = request.params.pop("Action", "")
        request.params.pop("Version", None)
        scope = re.search(r"Credential=[^/]+/\d+/([^/]+)/", request.headers.get("Authorization", ""))
        request.region = scope[1] if scope else None
        request.line = " ".join([request.action, *(f"{key}={value}" for key, value in request.params.items())])
        reads = request.action.startswith(("Describe", "Get", "Assume"))
        request.write = not reads and request.params.get("DryRun") != "true"

    def error(self, request: Request, status: int, code: str | None, message: str) -> tuple[str, str]:
        sts = "/sts/aws4_request" in request.headers.get("Authorization", "") or request.action.startswith("Assume")
        code = code or ("AccessDenied" if sts and status == 403 else self.CODES.get(status, "InternalError"))
        error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
        if sts:
            return "text/xml", f"<ErrorResponse>{error}<RequestId>lab</RequestId></ErrorResponse>"
        return "text/xml", f"<Response><Errors>{error}</Errors><RequestID>lab</RequestID></Response>"


class ArmDialect:
    CODES: ClassVar = {
        401: "InvalidAuthenticationToken",
        403: "AuthorizationFailed",
        404: "ResourceNotFound",
    }

    def describe(self, request: Request, target: str) -> None:
        request.line = f"{request.method} {unquote_plus(target)}"
        request.write = request.method not in ("GET", "HEAD") and not request.path.endswith("/token")

    def error(self, request: Request, status: int, code: str | None, message: str) -> tuple[str, str]:
        if request.path.endswith("/token"):
            return "application/json", json.dumps({"error": code or "invalid_client", "error_description": message})
        code = code or self.CODES.get(status) or HTTPStatus(status).phrase.replace(" ", "")
        return "application/json", json.dumps({"error": {"code": code, "message": message}})
