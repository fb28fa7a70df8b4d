// Starts the Chromium on PATH, able to reach only 127.0.0.1.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { chromium } = require("playwright-core");

const FLAGS = [
  "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
  "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/** @type {() => Promise<import("playwright-core").Browser>} */
exports.launch = () => {
  const executablePath = process.env.PATH.split(path.delimiter)
    .map((folder) => path.join(folder, "chromium"))
    .find((file) => fs.existsSync(file));
  return chromium.launch({ executablePath, args: FLAGS });
};
