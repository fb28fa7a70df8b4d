// Fetches a feed and prints its events as ical.js understands them, as JSON.
// Usage: node read_feed.cjs URL
const ICAL = require("ical.js");

async function main(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the feed answered ${response.status}`);
  const text = new TextDecoder("utf-8", { fatal: true }).decode(await response.arrayBuffer());
  const calendar = new ICAL.Component(ICAL.parse(text));
  return calendar.getAllSubcomponents("vevent").map((component) => {
    const event = new ICAL.Event(component);
    return {
      uid: event.uid,
      title: event.summary,
      location: event.location,
      start: event.startDate.toString(),
      end: event.endDate.toString(),
    };
  });
}

main(process.argv[2]).then((events) => console.log(JSON.stringify(events)));
