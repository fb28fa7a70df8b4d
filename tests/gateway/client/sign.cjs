// Makes a key for each algorithm and signs the claims with it. Prints {ALGORITHM: {jwk, token}}.
// Usage: node sign.cjs CLAIMS [KID]
const crypto = require("node:crypto");

const KINDS = {
  ES256: ["ec", { namedCurve: "P-256" }, "sha256"],
  RS256: ["rsa", { modulusLength: 2048 }, "sha256"],
  EdDSA: ["ed25519", {}, null],
};
const encode = (bytes) => Buffer.from(bytes).toString("base64url");

const signed = Object.entries(KINDS).map(([alg, [type, options, hash]]) => {
  const { publicKey, privateKey } = crypto.generateKeyPairSync(type, options);
  const kid = process.argv[3] ?? alg;
  const message = `${encode(JSON.stringify({ alg, kid }))}.${encode(process.argv[2])}`;
  const key = { key: privateKey, dsaEncoding: "ieee-p1363" };
  const token = `${message}.${encode(crypto.sign(hash, Buffer.from(message), key))}`;
  const jwk = { ...publicKey.export({ format: "jwk" }), kid, use: "sig", key_ops: ["verify"] };
  return [alg, { jwk, token }];
});
console.log(JSON.stringify(Object.fromEntries(signed)));
