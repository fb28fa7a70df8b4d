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
export function post<T>(path: string, body: object, authorization?: string): Promise<T> {
  const isForm = body instanceof URLSearchParams;
  const headers = {
    "content-type": isForm ? "application/x-www-form-urlencoded" : "application/json",
    ...(authorization && { authorization }),
  };
  return new Promise((resolve, reject) => {
    const request = http.request({ hostname, port, path, method: "POST", agent, headers }, (reply) => {
      let text = "";
      reply.setEncoding("utf8").on("data", (chunk: string) => (text += chunk));
      reply.on("end", () =>
        reply.statusCode === 200 ? resolve(JSON.parse(text) as T) : reject(new Error(`${reply.statusCode}: ${text}`)),
      );
    });
    request.on("error", reject).end(isForm ? body.toString() : JSON.stringify(body));
  });
}
