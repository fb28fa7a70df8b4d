// A first sync with one request for each event. Each event is a job, which keeps every slot busy.

import { createHash } from "node:crypto";

import type { Task } from "graphile-worker";

import { durable, lazy, post, setting } from "./io.ts";

interface EventJob {
  user_id: string;
  calendar_id: string;
  class_id: string;
  event: object;
}

const accessTokens: Map<string, string> = new Map();

function eventId(userId: string, classId: string): string {
  const digest = createHash("sha256").update(`${userId}:${classId}`).digest("hex");
  return `attendri${BigInt(`0x${digest.slice(0, 50)}`).toString(32).padStart(40, "0")}`;
}

export const syncStudent: Task = async (payload, helpers): Promise<void> => {
  const { user_id } = payload as { user_id: string };
  const form = new URLSearchParams({
    grant_type: "refresh_token",
    refresh_token: `ok-${user_id}`,
    client_id: setting("GOOGLE_CLIENT_ID"),
    client_secret: setting("GOOGLE_CLIENT_SECRET"),
  });
  const bearer = `Bearer ${(await post<{ access_token: string }>("/token", form)).access_token}`;
  accessTokens.set(user_id, bearer);
  const calendar = await post<{ id: string }>("/calendar/v3/calendars", { summary: "Attendrix" }, bearer);
  const { rows } = await durable.query<{ class_id: string; event: object }>(
    `SELECT c.class_id, json_build_object('summary', n.course_name, 'location', c.venue,
                'start', json_build_object('dateTime', c.scheduled_start), 'end', json_build_object('dateTime', c.scheduled_end)) AS event
     FROM users u, jsonb_array_elements(u.enrolled_courses) e
     JOIN classes c ON c.course_id = e ->> 'courseId' JOIN courses n ON n.course_code = split_part(c.course_id, '_', 1)
     WHERE u.id = $1 AND NOT c.is_cancelled AND c.scheduled_end > now()
       AND NOT EXISTS (SELECT FROM peer_ledger l WHERE (l.user_id, l.class_id) = (u.id, c.class_id) AND l.content_hash IS NOT NULL)`,
    [user_id],
  );
  await helpers.addJobs(
    rows.map((row) => ({ identifier: "sync_event", payload: { ...row, user_id, calendar_id: calendar.id } })),
  );
};

export const syncEvent: Task = async (payload): Promise<void> => {
  const { user_id, calendar_id, class_id, event } = payload as EventJob;
  const id = eventId(user_id, class_id);
  await post(`/calendar/v3/calendars/${encodeURIComponent(calendar_id)}/events`, { ...event, id }, accessTokens.get(user_id));
  await lazy.query({
    name: "ledger",
    text: "INSERT INTO peer_ledger VALUES ($1, $2, $3, hashtextextended($4, 0))",
    values: [user_id, class_id, id, JSON.stringify(event)],
  });
};
