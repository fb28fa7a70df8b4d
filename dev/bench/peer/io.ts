// The tasks' connections to the database and to the stand-in.

import http from "node:http";

import pg from "pg";

export function setting(name: string): string {
  const value = process.env[name];
  if (value === undefined) throw new Error(`${name} is not set`);
  return value;
}

export const concurrency: number = Number(setting("CONCURRENCY"));

const connectionString: string = setting("DATABASE_URL");
export const durable: pg.Pool = new pg.Pool({ connectionString, max: 16, idleTimeoutMillis: 0 });
/** For recording outcomes, which attendrix commits asynchronously too. */
export const lazy: pg.Pool = new pg.Pool({
  connectionString,
  max: 8,
  idleTimeoutMillis: 0,
  options: "-c synchronous_commit=off",
});

const agent: http.Agent = new http.Agent({ keepAlive: true, maxSockets: concurrency });
const { hostname, port } = new URL(setting("STANDIN_URL"));

/** Sends JSON, or a form, and throws unless the answer is 200. */
export async function post<T>(path: string, body: object, authorization?: string): Promise<T> {
  const isForm = body instanceof URLSearchParams;
  const headers = {
    "content-type": isForm ? "application/x-www-form-urlencoded" : "application/json",
    ...(authorization && { authorization }),
  };
  return JSON.parse(await exchange(path, headers, isForm ? body.toString() : JSON.stringify(body))) as T;
}

/** Posts a body, and gives that of a 200 or 201. */
export function exchange(path: string, headers: http.OutgoingHttpHeaders, body: string | Buffer): Promise<string> {
  return new Promise((resolve, reject) => {
    const request = http.request({ hostname, port, path, method: "POST", agent, headers }, (reply) => {
      let text = "";
      reply.setEncoding("utf8").on("data", (chunk: string) => (text += chunk));
      reply.on("end", () =>
        [200, 201].includes(reply.statusCode ?? 0) ? resolve(text) : reject(new Error(`${reply.statusCode}: ${text}`)),
      );
    });
    request.on("error", reject).end(body);
  });
}
