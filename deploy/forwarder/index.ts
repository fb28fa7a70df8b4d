// A Supabase Edge Function that passes the app's calls on to attendrix-gateway. It is deployed
// once under each name in FUNCTIONS, and as `me`; docs/forwarder.md has the steps. It holds no key and
// decides nothing: the gateway checks the token, and answers CORS.

const FUNCTIONS: readonly string[] = [
  "google-calendar-auth",
  "google-calendar-sync-worker",
  "google-calendar-disconnect",
  "calendar-feed",
];

/** Only these are passed on, so the project's API key and the caller's cookies stay here. */
const REQUEST_HEADERS: readonly string[] = [
  "authorization",
  "content-type",
  "origin",
  "access-control-request-headers",
  "access-control-request-method",
];

const REPLY_HEADERS =
  /^(access-control-.*|allow|cache-control|content-disposition|content-type|retry-after|vary|www-authenticate|x-content-type-options)$/;

/** Above the gateway's own limit, so that the gateway refuses a body that was cut here. */
const MAX_BODY_BYTES: number = 32 * 1024;
const TIMEOUT_MS: number = 30_000;

/** The gateway's address with no final slash. Students' tokens go there, so it must be private. */
function gatewayAddress(setting: string | undefined): string {
  const text = setting?.trim() ?? "";
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || url.username || url.password || url.search || url.hash) {
    throw new Error("set ATTENDRIX_GATEWAY_URL to an address like https://gateway.example.edu");
  }
  const isLoopback = ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
  if (url.protocol !== "https:" && !(url.protocol === "http:" && isLoopback)) {
    throw new Error("ATTENDRIX_GATEWAY_URL must be https, or http to a loopback address");
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

function only(headers: Headers, isWanted: (name: string) => boolean): Headers {
  return new Headers([...headers].filter(([name]) => isWanted(name)));
}

/** The start of the body, which is all of any body that the gateway would take. */
async function boundedBody(request: Request): Promise<ArrayBuffer | undefined> {
  if (!request.body) return undefined;
  const bytes = new Uint8Array(MAX_BODY_BYTES);
  let length = 0;
  for await (const chunk of request.body) {
    const part = chunk.subarray(0, MAX_BODY_BYTES - length);
    bytes.set(part, length);
    length += part.length;
  }
  return bytes.buffer.slice(0, length);
}

/** In the gateway's form, which the app shows. It holds nothing private, so any origin may read it. */
function refusal(status: number, error: string): Response {
  const headers = { "access-control-allow-origin": "*", "cache-control": "no-store" };
  return Response.json({ error }, { status, headers });
}

/** Where the gateway has what was asked of us. Parsing has resolved any `..` in the path. */
function gatewayPath(request: Request): string | undefined {
  const { pathname, search } = new URL(request.url);
  // Supabase's router strips this prefix, and a plain Deno sees it.
  const name = pathname.replace(/^(\/functions\/v1)?\//, "");
  if (name.startsWith("me/")) return `/${name}${search}`;
  return FUNCTIONS.includes(name) ? `/functions/v1/${name}` : undefined;
}

async function forward(gateway: string, request: Request): Promise<Response> {
  const path = gatewayPath(request);
  if (!path) return refusal(404, "There is nothing at this address.");
  try {
    const reply = await fetch(gateway + path, {
      method: request.method,
      headers: only(request.headers, (header) => REQUEST_HEADERS.includes(header)),
      body: await boundedBody(request),
      // Following one would take the token to an address that nobody chose.
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const body = await reply.arrayBuffer();
    const headers = only(reply.headers, (header) => REPLY_HEADERS.test(header));
    // The app reads a failure as JSON, which a proxy's own error page is not.
    if (!reply.ok && !headers.get("content-type")?.startsWith("application/json")) {
      throw new Error(`something else answered ${reply.status}`);
    }
    return new Response(body.byteLength > 0 ? body : null, { status: reply.status, headers });
  } catch (error: unknown) {
    console.error(`a ${request.method} did not reach the gateway: ${error}`);
    return refusal(503, "The service is not available. Try again shortly.");
  }
}

const gateway: string = gatewayAddress(Deno.env.get("ATTENDRIX_GATEWAY_URL"));
Deno.serve((request: Request): Promise<Response> => forward(gateway, request));
