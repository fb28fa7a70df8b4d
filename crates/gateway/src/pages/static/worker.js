// @ts-check
/// <reference no-default-lib="true" />
/// <reference lib="es2022" />
/// <reference lib="webworker" />
// The service worker. It shows pushes, and the last week that was seen when the server is out of reach.
"use strict";

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const FILES = ["/static/style.css?$VERSION", "/static/page.js?$VERSION", "/static/icon.svg"];
const OWN_PAGES = ["/", "/day", "/week", "/inbox", "/attendance", "/settings"];

/** @param {string} address
 * @param {Response} reply
 * @returns {Promise<void>} */
async function note(address, reply) {
  // Sent to sign in, so the session has ended.
  if (reply.redirected || reply.type === "opaqueredirect") return void (await caches.delete("week"));
  if (!reply.ok || new URL(address, location.href).pathname !== "/week") return;
  const copy = (await reply.text()).replace('id="offline" hidden', 'id="offline"');
  const headers = new Headers(reply.headers);
  ["content-length", "content-encoding"].forEach((name) => headers.delete(name));
  await (await caches.open("week")).put("/week", new Response(copy, { headers }));
}

/** @param {FetchEvent} event
 * @returns {Promise<Response>} */
async function open(event) {
  const saved = () => caches.match("/week", { cacheName: "week", ignoreVary: true });
  try {
    /** @type {Response} */
    const reply = (await event.preloadResponse) ?? (await fetch(event.request));
    if (reply.status >= 502) return (await saved()) ?? reply;
    event.waitUntil(note(event.request.url, reply.clone()));
    return reply;
  } catch {
    return (await saved()) ?? Response.error();
  }
}

worker.addEventListener("install", (event) => {
  event.waitUntil(caches.open("files").then((files) => files.addAll(FILES)).then(() => worker.skipWaiting()));
});

worker.addEventListener("activate", (event) => {
  event.waitUntil(Promise.all([worker.registration.navigationPreload?.enable(), worker.clients.claim()]));
});

worker.addEventListener("fetch", (event) => {
  const { request } = event;
  const { pathname } = new URL(request.url);
  if (request.method !== "GET") return;
  if (request.mode === "navigate") {
    // The preloaded reply must be used, or the request is made twice.
    event.respondWith(OWN_PAGES.includes(pathname) ? open(event) : event.preloadResponse.then((reply) => reply ?? fetch(request)));
  } else if (pathname.startsWith("/static/")) {
    event.respondWith(caches.match(request).then((kept) => kept ?? fetch(request)));
  }
});

/** @param {string} address
 * @returns {Promise<void>} */
const refresh = (address) => fetch(address).then((reply) => note(address, reply)).catch(() => {});

worker.addEventListener("message", (event) => event.waitUntil(refresh(event.data)));

// Every push is shown, since Safari ends a subscription that shows none.
worker.addEventListener("push", (event) => {
  const { title, body, tag, data } = event.data?.json().notification ?? {};
  const shown = worker.registration.showNotification(title || "Timetable", { body, tag, data, icon: "/static/icon-192.png" });
  event.waitUntil(shown);
});

worker.addEventListener("notificationclick", (event) => {
  const { type, deep_link } = event.notification.data ?? {};
  const own = ["class_reminder", "daily_brief", "mess_reminder"].includes(type) ? "/" : "/inbox";
  event.notification.close();
  event.waitUntil(worker.clients.openWindow(deep_link?.startsWith("https://") ? deep_link : own));
});
