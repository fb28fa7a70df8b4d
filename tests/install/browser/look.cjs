// node look.cjs URL STEP...: opens the sandbox's page in Chromium, takes each step as a user would,
// and prints what is on screen at first and after each, as JSON.
// A step is next, previous, student=ID, zone=NAME or width=PIXELS.
"use strict";
const { launch } = require("./launch.cjs");

/** Runs in the page. @returns {object} */
function onScreen() {
  /** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  /** @type {(box: HTMLElement) => string[]} */
  const words = (box) => all("h3, p", box).map((part) => part.innerText);
  const boxes = all(".event").map((event) => event.getBoundingClientRect());
  const hours = all(".hours div");
  return {
    week: document.querySelector("#calendar h2")?.innerText,
    days: all(".day").map((day) => all(".event", day).map(words)),
    all_day: all(".all-day").map((event) => event.innerText),
    pushes: all(".push").map(words),
    // The label of the hour in whose row each event begins.
    rows: boxes.map((box) => hours.findLast((hour) => hour.getBoundingClientRect().top <= box.top)?.innerText),
    overlap: boxes.some((a, i) =>
      boxes.slice(i + 1).some((b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)),
    scrolls_sideways: document.documentElement.scrollWidth > innerWidth,
    foreign_elements: all("script, img, iframe, marquee, [onmouseover]").length,
    text: document.body.innerText,
  };
}

/** @type {(page: import("playwright-core").Page, step: string) => Promise<unknown>} */
async function take(page, step) {
  const [verb, value] = step.split(/=(.*)/s);
  /** @type {(role: "link" | "button", name: string | RegExp) => Promise<unknown>} */
  const press = (role, name) => Promise.all([page.waitForEvent("load"), page.getByRole(role, { name }).click()]);
  switch (verb) {
    case "next":
    case "previous":
      return press("link", verb);
    case "student":
      await page.getByRole("combobox").selectOption(value);
      return press("button", "Show");
    case "zone":
      await page.getByLabel("Time zone").fill(value);
      return press("button", "Show");
    case "width":
      return page.setViewportSize({ width: Number(value), height: 720 });
    default:
      throw new Error(`unknown step ${step}`);
  }
}

/** @type {(url: string, ...steps: string[]) => Promise<void>} */
async function main(url, ...steps) {
  const browser = await launch();
  try {
    // The page's own policy is set aside, so that escaping alone has to keep text harmless.
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, bypassCSP: true });
    page.setDefaultTimeout(60_000);
    await page.goto(url);
    const screens = [await page.evaluate(onScreen)];
    for (const step of steps) {
      await take(page, step);
      screens.push(await page.evaluate(onScreen));
    }
    console.log(JSON.stringify(screens));
  } finally {
    await browser.close();
  }
}

main(...process.argv.slice(2));
