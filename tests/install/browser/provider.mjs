// node provider.mjs: npm's oidc-provider on loopback, whose address it prints. Its form takes any login, which is the
// account's address. With "unverified " before it the address is marked so, and with "silent " it is not marked at all.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { default: Provider } = await import(createRequire(import.meta.url).resolve("oidc-provider"));
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
console.log(issuer);

// Each line starts it afresh, with a new key. It has the gateway's address, and "in_token" to put the claims in the ID token.
for await (const line of createInterface({ input: process.stdin })) {
  const [gateway, style] = line.split(" ");
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    clients: [{ client_id: "timetable", client_secret: "a-secret-of-the-client", redirect_uris: [`${gateway}/sign-in/oidc/back`] }],
    jwks: { keys: [key] },
    claims: { email: ["email", "email_verified"] },
    conformIdTokenClaims: style !== "in_token",
    pkce: { required: () => true },
    findAccount: (_, sub) => {
      const [email, fault] = sub.split(" ").reverse();
      const email_verified = fault === "silent" ? undefined : fault !== "unverified";
      return { accountId: sub, claims: () => ({ sub, email, email_verified }) };
    },
  });
  // Its own pages load a font from elsewhere.
  provider.use(async (context, next) => {
    await next();
    if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/, "");
  });
  server.removeAllListeners("request").on("request", provider.callback());
  console.log("ready");
}
server.close().closeAllConnections();
