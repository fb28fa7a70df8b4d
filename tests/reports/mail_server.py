"""mail_server.py FOLDER starttls|tls|plain: aiosmtpd on a free loopback port, which it prints.

The port refuses connections until a line arrives on standard input, and the server ends with that
input. FOLDER holds cert.pem and key.pem. Each mail, as Python's own parser reads it, becomes a line
of FOLDER/mails, and each try a line of FOLDER/tries.

FOLDER/script maps an address to what it meets: "RCPT 550 No such user", "DATA 451 Later",
"RCPT hang" until the client leaves, or "DATA drop", which keeps the mail and hangs up.
"""

import asyncio
import csv
import email
import email.policy
import io
import json
import socket
import ssl
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

FOLDER = Path(sys.argv[1])
SECURITY = sys.argv[2]


def note(file: str, value: object) -> None:
    with open(FOLDER / file, "a") as out:
        out.write(json.dumps(value) + "\n")


def scripted(step: str, address: str) -> str | None:
    order: str = json.loads((FOLDER / "script").read_text()).get(address, "")
    return order.removeprefix(step + " ") if order.startswith(step) else None


def parse(envelope: Envelope) -> dict[str, object]:
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    [attachment] = message.iter_attachments()
    sheet = attachment.get_payload(decode=True).decode("utf-8-sig")
    return {
        "to": envelope.rcpt_tos,
        "headers": {name.lower(): str(value).strip() for name, value in message.items()},
        "defects": [repr(defect) for part in message.walk() for defect in part.defects],
        "text": message.get_body("plain").get_content(),
        "html": message.get_body("html").get_content(),
        "file": attachment.get_filename(),
        "rows": list(csv.DictReader(io.StringIO(sheet, newline=""))),
    }


class Handler:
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
    print(port.getsockname()[1], flush=True)
    if await asyncio.to_thread(sys.stdin.readline):
        loop = asyncio.get_running_loop()
        await loop.create_server(session, sock=port, ssl=tls if SECURITY == "tls" else None)
        await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
