// The app's calls, through the real Supabase client. Prints what the app would see, as JSON.
// Usage: node phone.cjs GATEWAY_URL ANON_KEY ACCESS_TOKEN FUNCTION [BODY]
const { createClient } = require("@supabase/supabase-js");
const WebSocket = require("ws");

/** Follows redirects as a browser does, until one leads out of the web and into the app. */
async function browse(address) {
  while (address.startsWith("http://127.0.0.1:")) {
    const response = await fetch(address, { redirect: "manual" });
    address = response.headers.get("location");
    if (!address) throw new Error(`${response.status} with no redirect: ${await response.text()}`);
  }
  return address;
}

async function main([url, anonKey, token, name, body]) {
  const supabase = createClient(url, anonKey, {
    // With no session, the client sends the anon key as its token.
    accessToken: async () => token || null,
    // Unused, but the client will not start without one before Node 22.
    realtime: { transport: WebSocket },
  });
  const { data, error } = await supabase.functions.invoke(name, body && { body: JSON.parse(body) });
  if (error) return { status: error.context.status, error: (await error.context.json()).error };
  return { data, landed: data.authorization_url && (await browse(data.authorization_url)) };
}

main(process.argv.slice(2)).then((seen) => console.log(JSON.stringify(seen)));
