// @ts-check
/// <reference no-default-lib="true" />
/// <reference lib="es2022" />
/// <reference lib="dom" />
// All that needs a script: keeping the week for offline use, and subscribing to pushes.
"use strict";

const { owner = "", page } = document.documentElement.dataset;

/** Whoever had this browser before must leave neither their week nor their pushes in it.
 * @param {ServiceWorkerRegistration} worker
 * @returns {Promise<void>} */
async function keepForOwner(worker) {
  if (localStorage.owner !== owner) {
    await caches.delete("week");
    await (await worker.pushManager?.getSubscription())?.unsubscribe();
    localStorage.owner = owner;
  }
  // The worker keeps each week that is opened. The first page has it fetch the present one.
  if (page === "own/today" || (page === "own/week" && !(await caches.has("week")))) {
    worker.active?.postMessage(page === "own/week" ? location.href : "/week");
  }
}

/** @param {ServiceWorkerRegistration} worker
 * @param {HTMLFormElement} form
 * @returns {Promise<void>} */
async function offerPushes(worker, form) {
  const [status, button] = [form.querySelector("p"), form.querySelector("button")];
  if (!worker.pushManager || !status || !button) return;
  if (form.dataset.on && (await worker.pushManager.getSubscription())) return;
  status.textContent = "Get each change on this device as it happens.";
  button.hidden = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    status.textContent = "Waiting for the browser…";
    try {
      // An earlier subscription may be dead, or tied to another key.
      await (await worker.pushManager.getSubscription())?.unsubscribe();
      const options = { userVisibleOnly: true, applicationServerKey: form.dataset.key };
      form.subscription.value = JSON.stringify(await worker.pushManager.subscribe(options));
      form.submit();
    } catch {
      status.textContent = Notification.permission === "denied"
        ? "Notifications are blocked. Allow them for this site in the browser's settings, and try again."
        : "The browser could not subscribe. Check your connection, and try again.";
    }
  });
}

/** @returns {Promise<void>} */
async function main() {
  if (!("serviceWorker" in navigator)) return;
  if (page === "sign-in" && location.search === "?out") await caches.delete("week");
  if (!owner || !page?.startsWith("own/")) return;
  await navigator.serviceWorker.register("/worker.js");
  const worker = await navigator.serviceWorker.ready;
  await keepForOwner(worker);
  const form = document.getElementById("push");
  if (form instanceof HTMLFormElement) await offerPushes(worker, form);
}

// A browser that allows no storage still has every page.
main().catch((error) => console.info("no offline week and no notifications:", error));
