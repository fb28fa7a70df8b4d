"""mail_server.py FOLDER starttls|tls|plain: aiosmtpd on a free loopback port, and a service of
tokens for XOAUTH2 on another. It prints both.

The port refuses connections until a line arrives on standard input, and the server ends with that
input. FOLDER holds cert.pem and key.pem. Each mail, as Python's own parser reads it, becomes a line
of FOLDER/mails, and each try a line of FOLDER/tries.

FOLDER/script maps an address to what it meets: "RCPT 550 No such user", "DATA 451 Later",
"RCPT hang" until the client leaves, or "DATA drop", which keeps the mail and hangs up. A token
that it maps to "AUTH revoked" is refused. Each token's grant type becomes a line of FOLDER/grants.
"""

import asyncio
import base64
import csv
import email
import email.policy
import io
import json
import socket
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

FOLDER = Path(sys.argv[1])
SECURITY = sys.argv[2]
TOKENS: list[str] = []


def note(file: str, value: object) -> None:
    with open(FOLDER / file, "a") as out:
        out.write(json.dumps(value) + "\n")


def scripted(step: str, address: str) -> str | None:
    order: str = json.loads((FOLDER / "script").read_text()).get(address, "")
    return order.removeprefix(step + " ") if order.startswith(step) else None


def parse(envelope: Envelope) -> dict[str, object]:
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    [attachment] = list(message.iter_attachments()) or [None]
    sheet = attachment.get_payload(decode=True).decode("utf-8-sig") if attachment else ""
    return {
        "to": envelope.rcpt_tos,
        "headers": {name.lower(): str(value).strip() for name, value in message.items()},
        "defects": [repr(defect) for part in message.walk() for defect in part.defects],
        "text": message.get_body("plain").get_content(),
        "html": message.get_body("html").get_content(),
        "file": attachment.get_filename() if attachment else None,
        "rows": list(csv.DictReader(io.StringIO(sheet, newline=""))),
    }


class TokenService(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        is_whole = form.get("refresh_token") == "renewable" or (
            form["grant_type"] == "client_credentials"
            and form.get("scope") == "https://outlook.office365.com/.default"
        )
        reply: dict[str, object]
        if is_whole and (form["client_id"], form["client_secret"]) == ("client", "correct-horse"):
            TOKENS.append(f"token-{len(TOKENS) + 1}")
            note("grants", form["grant_type"])
            status, reply = 200, {"access_token": TOKENS[-1], "expires_in": 3599}
        else:
            status, reply = 401, {"error": "invalid_client"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


class Handler:
    async def auth_XOAUTH2(self, server: SMTP, args: list[str]) -> AuthResult:
        user, _, token = base64.b64decode(args[1]).decode().partition("\x01auth=Bearer ")
        token = token.removesuffix("\x01\x01")
        is_good = user == "user=reports" and token in TOKENS and not scripted("AUTH", token)
        return AuthResult(success=is_good, handled=False)

    async def handle_RCPT(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        order = scripted("RCPT", address)
        note("tries", address)
        if order == "hang":
            await asyncio.Event().wait()
        if order is None:
            envelope.rcpt_tos.append(address)
        return order or "250 OK"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        order = scripted("DATA", envelope.rcpt_tos[0])
        if order in (None, "drop"):
            note("mails", parse(envelope))
        if order == "drop":
            server.transport.abort()
        return order or "250 Queued"


def authenticate(
    server: SMTP, session: Session, envelope: Envelope, mechanism: str, login: LoginPassword
) -> AuthResult:
    return AuthResult(success=login == (b"reports", b"correct-horse"), handled=False)


async def main() -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(FOLDER / "cert.pem", FOLDER / "key.pem")
    starts_tls = SECURITY == "starttls"

    def session() -> SMTP:
        return SMTP(
            Handler(),
            hostname="localhost",
            tls_context=tls if starts_tls else None,
            require_starttls=starts_tls,
            authenticator=authenticate,
            auth_required=True,
            auth_require_tls=starts_tls,
        )

    port = socket.socket()
    port.bind(("127.0.0.1", 0))
    tokens = HTTPServer(("127.0.0.1", 0), TokenService)
    threading.Thread(target=tokens.serve_forever, daemon=True).start()
    print(port.getsockname()[1], tokens.server_port, flush=True)
    if await asyncio.to_thread(sys.stdin.readline):
        loop = asyncio.get_running_loop()
        await loop.create_server(session, sock=port, ssl=tls if SECURITY == "tls" else None)
        await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
