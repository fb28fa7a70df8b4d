// Fetches a feed and prints each component's properties as ical.js decodes them, as JSON.
// Usage: node read_components.cjs URL
const ICAL = require("ical.js");

async function main(url) {
  const bytes = await (await fetch(url)).arrayBuffer();
  const [, , components] = ICAL.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  return components.map(([component, properties]) => ({
    component,
    ...Object.fromEntries(properties.map(([name, , , value]) => [name, value])),
  }));
}

main(process.argv[2]).then((components) => console.log(JSON.stringify(components)));
