// node drive.cjs WIDTH SCRIPTS: a person at a browser. Each line of input is [verb, ...arguments] as JSON, and is
// answered by one line, {"ok": ...} or {"error": ...}. Every page that is reached is audited, in light and in dark.
"use strict";
const fs = require("node:fs");
const readline = require("node:readline");
const { launchWithProfile } = require("./launch.cjs");

const AXE = fs.readFileSync(require.resolve("axe-core/axe.min.js"), "utf8");
const [width, scripts] = [Number(process.argv[2]), process.argv[3] === "true"];

/** Runs in the page. @type {(rules: string[] | null) => Promise<string[]>} */
async function faults(rules) {
  const { violations } = await axe.run(rules ? { runOnly: rules } : { rules: { "target-size": { enabled: true } } });
  const isCut = (box) => box.scrollWidth > box.clientWidth + 1 && box.clientWidth > 1;
  return [
    ...violations.map(({ id, impact, nodes }) => `${impact} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
    ...(document.documentElement.scrollWidth > innerWidth ? ["it scrolls sideways"] : []),
    ...[...document.querySelectorAll("main :is(li, p, h1, h2)")].filter(isCut).map((box) => `cut off: ${box.innerText}`),
    ...[...document.querySelectorAll("marquee, main img, main script, [onfocus]")].map((one) => `markup: ${one.outerHTML}`),
    ...(document.querySelector("meta[http-equiv=refresh]") ? ["it refreshes itself"] : []),
    ...(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-/.test(document.body.innerText.replace(/\S+@\S+/g, "")) ? ["it shows a uuid"] : []),
  ];
}

async function main() {
  const context = await launchWithProfile({ viewport: { width, height: 760 }, javaScriptEnabled: scripts });
  context.setDefaultTimeout(30_000);
  /** @type {string[]} */
  const complaints = [];
  context.on("console", (line) => /Content Security Policy/.test(line.text()) && complaints.push(line.text()));
  context.on("weberror", (event) => complaints.push(String(event.error())));
  context.on("request", (one) => /^(http:\/\/127\.0\.0\.1:|data:)/.test(one.url()) || complaints.push(`asked for ${one.url()}`));
  const tabs = [await context.newPage()];
  let page = tabs[0];

  const text = async () => (await page.locator("body").innerText()).replace(/\s+/g, " ");
  /** @type {() => Promise<string>} */
  async function audited() {
    await page.waitForLoadState("load");
    if (scripts && (await page.locator("html[data-page]").count())) {
      await page.evaluate(AXE);
      complaints.push(...(await page.evaluate(faults, null)));
      await page.emulateMedia({ colorScheme: "dark" });
      complaints.push(...(await page.evaluate(faults, ["color-contrast", "link-in-text-block"])));
      await page.emulateMedia({ colorScheme: "light" });
    }
    if (complaints.length) throw new Error(`${page.url()}:\n${complaints.splice(0).join("\n")}`);
    return text();
  }
  /** The first link or button whose name begins so. */
  const control = (name) => {
    const begins = new RegExp(`^${name.replace(/[^\w\s]/g, "\\$&")}`);
    return page.getByRole("button", { name: begins }).or(page.getByRole("link", { name: begins })).first();
  };
  const field = (label) => page.locator("label", { has: page.locator(`xpath=./span[starts-with(., ${JSON.stringify(label)})]`) })
    .first().locator("input, select, textarea");
  const arriving = async (act) => (await Promise.all([page.waitForEvent("load"), act()]), audited());

  const verbs = {
    text,
    address: () => page.url(),
    open: async (url) => (await page.goto(url), audited()),
    /** Where Chromium asks whether to send a form again, it is sent again. */
    back: () => page.goBack().catch(() => page.getByText("ERR_CACHE_MISS").waitFor().then(() => page.reload())).then(audited),
    reload: async () => (await page.reload(), audited()),
    press: (name) => arriving(() => control(name).click()),
    /** As in a double click, the server gets the form twice, and the browser drops the first answer. */
    press_twice: async (name) => {
      const cookies = await context.cookies();
      const [url, data] = await control(name).evaluate((button) =>
        [new URL(button.form.getAttribute("action") ?? "", location.href).href, `${new URLSearchParams(new FormData(button.form, button))}`]);
      const headers = { "content-type": "application/x-www-form-urlencoded" };
      const dropped = await context.request.post(url, { data, headers, maxRedirects: 0 });
      if (dropped.status() !== 303) throw new Error(`the first click gave ${dropped.status()}`);
      await context.clearCookies().then(() => context.addCookies(cookies));
      return verbs.press(name);
    },
    /** Tabs until it has the focus, and presses Enter. */
    press_by_keyboard: async (name) => {
      for (let tab = 0; !(await control(name).evaluate((one) => one === document.activeElement)); tab++) {
        if (tab > 200) throw new Error(`the keyboard never reaches ${name}`);
        await page.keyboard.press("Tab");
      }
      return arriving(() => page.keyboard.press("Enter"));
    },
    /** For a way that leads through another site. */
    press_until: async (name, words) => (await control(name).click(), await page.getByText(words).first().waitFor(), audited()),
    unfold: async (name) => (await page.locator("summary", { hasText: name }).click(), audited()),
    fill: async (label, value) => {
      const kind = await field(label).getAttribute("type");
      if (kind === "checkbox") return field(label).setChecked(value === "on");
      if (kind === "file") return field(label).setInputFiles(value);
      const options = field(label).locator("option", { hasText: value });
      if (kind === null && (await options.count())) return field(label).selectOption(await options.first().getAttribute("value"));
      return field(label).fill(value);
    },
    value: (label) => field(label).inputValue(),
    download: async (name) => {
      const [file] = await Promise.all([page.waitForEvent("download"), control(name).click()]);
      return fs.readFileSync(await file.path(), "utf8");
    },
    tab: async (number) => void (await (page = tabs[number] ??= await context.newPage()).bringToFront()),
    evaluate: (expression) => page.evaluate(expression),
    /** Chromium has no push service here, so it is given the stand-in's subscription. */
    subscribe_as: async (subscription) => {
      await context.grantPermissions(["notifications"]);
      await context.addInitScript((given) => {
        const made = { toJSON: () => given, unsubscribe: async () => localStorage.removeItem("serverKey") };
        PushManager.prototype.subscribe = async (options) => ((localStorage.serverKey = options.applicationServerKey), made);
        PushManager.prototype.getSubscription = async () => (localStorage.serverKey ? made : null);
      }, subscription);
    },
    deliver: async (data) => {
      const tools = await context.newCDPSession(page);
      const listed = new Promise((resolve) => tools.once("ServiceWorker.workerRegistrationUpdated", resolve));
      await tools.send("ServiceWorker.enable");
      const [{ registrationId, scopeURL }] = (await listed).registrations;
      await tools.send("ServiceWorker.deliverPushMessage", { origin: scopeURL, registrationId, data });
    },
    why_not_installable: async () => (await (await context.newCDPSession(page)).send("Page.getInstallabilityErrors")).installabilityErrors,
    screenshot: async (path, scheme) => {
      await page.emulateMedia({ colorScheme: scheme });
      const height = await page.evaluate("document.documentElement.scrollHeight");
      await page.setViewportSize({ width, height });
      await page.screenshot({ path });
      await page.setViewportSize({ width, height: 760 });
      await page.emulateMedia({ colorScheme: "light" });
    },
  };
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [verb, ...given] = JSON.parse(line);
    try {
      console.log(JSON.stringify({ ok: (await verbs[verb](...given)) ?? null }));
    } catch (error) {
      console.log(JSON.stringify({ error: `${error.message}\nThe page says: ${await text().catch(() => "nothing")}` }));
    }
  }
  await context.close();
}

main();
