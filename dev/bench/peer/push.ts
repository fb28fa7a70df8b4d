// One push: read the student, check quiet hours, claim the dedup row, render, send, record.

import type { Task } from "graphile-worker";
import * as webpush from "web-push";

import { durable, exchange, lazy, post, setting } from "./io.ts";

interface Notice {
  user_id: string;
  dedup_key: string;
  vars: { topic: string };
}

interface Student {
  full_name: string;
  enabled: boolean;
  quiet: boolean;
}

const appId: string = setting("ONESIGNAL_APP_ID");
const authorization: string = `Key ${setting("ONESIGNAL_API_KEY")}`;

/** Sends the words under a key, and gives the provider's id if the push was taken. */
type Send = (key: string, title: string, body: string) => Promise<string | undefined>;

async function deliver({ user_id, dedup_key, vars }: Notice, send: Send): Promise<void> {
  const { rows: [student] } = await lazy.query<Student>({
    name: "student",
    text: `SELECT u.full_name, p.notifications_enabled IS NOT FALSE AS enabled,
                  p.quiet_hours_enabled AND CASE WHEN p.quiet_hours_start <= p.quiet_hours_end
                      THEN local.time >= p.quiet_hours_start AND local.time < p.quiet_hours_end
                      ELSE local.time >= p.quiet_hours_start OR local.time < p.quiet_hours_end END AS quiet
           FROM users u LEFT JOIN user_preferences p ON p.user_id = u.id,
                LATERAL (SELECT (now() AT TIME ZONE p.timezone)::time) local (time)
           WHERE u.id = $1`,
    values: [user_id],
  });
  const skipped = !student?.enabled ? "switched_off" : student.quiet ? "quiet_hours" : null;
  const { rows: [claim] } = await durable.query<{ idempotency_key: string; outcome: string }>({
    name: "claim",
    text: `INSERT INTO peer_log (user_id, dedup_key, outcome) VALUES ($1, $2, $3)
           ON CONFLICT (user_id, dedup_key) DO UPDATE SET outcome = peer_log.outcome
           RETURNING idempotency_key, outcome`,
    values: [user_id, dedup_key, skipped ?? "sending"],
  });
  if (claim.outcome !== "sending") return;

  const title = "News";
  const body = `Hello ${student.full_name.split(" ")[0]}, there is news about ${vars.topic}.`;
  const id = await send(claim.idempotency_key, title, body);
  await lazy.query({
    name: "record",
    text: "UPDATE peer_log SET outcome = $3, title = $4, body = $5, onesignal_id = $6 WHERE user_id = $1 AND dedup_key = $2",
    values: [user_id, dedup_key, id ? "accepted" : "no_device", title, body, id],
  });
}

export const push: Task = (payload): Promise<void> =>
  deliver(payload as Notice, async (key, title, body) => {
    const message = {
      app_id: appId,
      idempotency_key: key,
      target_channel: "push",
      include_aliases: { external_id: [(payload as Notice).user_id] },
      headings: { en: title },
      contents: { en: body },
      data: { type: "personal", id: "personal" },
      app_url: "attendrix://attendrix.app/dashboard",
      ttl: 86400,
      priority: 5,
    };
    return (await post<{ id?: string }>("/notifications", message, authorization)).id;
  });

webpush.setVapidDetails("mailto:timetable@example.edu", setting("VAPID_PUBLIC_KEY"), setting("VAPID_PRIVATE_KEY"));

/** web-push makes the request as sendNotification() does, which itself speaks only https. */
export const webPush: Task = (payload): Promise<void> =>
  deliver(payload as Notice, async (tag, title, body) => {
    const { user_id, dedup_key } = payload as Notice;
    const { rows: [{ subscription }] } = await lazy.query<{ subscription: webpush.PushSubscription }>({
      name: "subscription",
      text: "SELECT subscription FROM peer_subscription WHERE user_id = $1",
      values: [user_id],
    });
    const data = { type: "personal", id: "personal", dedup_key, deep_link: "attendrix://attendrix.app/dashboard" };
    const text = JSON.stringify({ notification: { title, body, tag, data } });
    const request = webpush.generateRequestDetails(subscription, text, { TTL: 86400 });
    await exchange(new URL(request.endpoint).pathname, request.headers, request.body);
    return tag;
  });

/** One job for many students becomes one for each, since the unit of retry is a push. */
export const pushAll: Task = async (payload, helpers): Promise<void> => {
  await helpers.query(
    `SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
         SELECT ROW('push', json_build_object('user_id', id, 'dedup_key', rest -> 'dedup_key', 'vars', rest -> 'vars'),
                    NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec
         FROM jsonb_array_elements_text($1::jsonb -> 'user_ids') id, (SELECT $1::jsonb - 'user_ids' OFFSET 0) message (rest)))`,
    [payload],
  );
};

/** A changed class becomes a job for each of its students. */
export const classChanged: Task = async (payload, helpers): Promise<void> => {
  const { course_id, dedup_key } = payload as { course_id: string; dedup_key: string };
  await helpers.query(
    `SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
         SELECT ROW('push', json_build_object('user_id', id, 'dedup_key', $2::text, 'vars', json_build_object('topic', $1::text)),
                    NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec
         FROM users WHERE enrolled_courses @> jsonb_build_array(jsonb_build_object('courseId', $1::text))))`,
    [course_id, dedup_key],
  );
};
