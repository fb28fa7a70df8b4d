"""Reads an order as JSON from its argument, and prints what programs that are not ours make of it."""

import json
import sys
from importlib.resources import files

import http_ece
from cryptography.hazmat.primitives.asymmetric import ec
from standardwebhooks import Webhook

order = json.loads(sys.argv[1])
if order["do"] == "decrypt":
    key = ec.derive_private_key(int.from_bytes(bytes(order["key"]), "big"), ec.SECP256R1())
    opened = http_ece.decrypt(bytes(order["body"]), private_key=key, auth_secret=bytes(order["auth"]))
    print(opened.decode())
elif order["do"] == "verify":
    print(json.dumps(Webhook(order["secret"]).verify(bytes(order["body"]), order["headers"])))
else:
    print((files("googleapiclient") / "discovery_cache/documents/fcm.v1.json").read_text())
