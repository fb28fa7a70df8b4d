// Starts the Chromium on PATH, able to reach only 127.0.0.1.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { chromium } = require("playwright-core");

const FLAGS = [
  "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
  "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

const executablePath = process.env.PATH.split(path.delimiter)
  .map((folder) => path.join(folder, "chromium"))
  .find((file) => fs.existsSync(file));

/** @type {() => Promise<import("playwright-core").Browser>} */
exports.launch = () => chromium.launch({ executablePath, args: FLAGS });

/** With a throwaway profile, since a private window neither installs a site nor shows its notifications.
 * @type {(options: object) => Promise<import("playwright-core").BrowserContext>} */
exports.launchWithProfile = (options) => chromium.launchPersistentContext("", { executablePath, args: FLAGS, ...options });
