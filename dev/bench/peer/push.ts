// One push: read the student, check quiet hours, claim the dedup row, render, send, record.

import type { Task } from "graphile-worker";

import { durable, lazy, post, setting } from "./io.ts";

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

export const push: Task = async (payload): Promise<void> => {
  const { user_id, dedup_key, vars } = payload as Notice;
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
  const reply = await post<{ id?: string }>(
    "/notifications",
    {
      app_id: appId,
      idempotency_key: claim.idempotency_key,
      target_channel: "push",
      include_aliases: { external_id: [user_id] },
      headings: { en: title },
      contents: { en: body },
      data: { type: "personal", id: "personal" },
      app_url: "attendrix://attendrix.app/dashboard",
      ttl: 86400,
      priority: 5,
    },
    authorization,
  );
  await lazy.query({
    name: "record",
    text: "UPDATE peer_log SET outcome = $3, title = $4, body = $5, onesignal_id = $6 WHERE user_id = $1 AND dedup_key = $2",
    values: [user_id, dedup_key, reply.id ? "accepted" : "no_device", title, body, reply.id],
  });
};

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
