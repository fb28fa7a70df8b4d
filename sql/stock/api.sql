-- The public API: every function, table and view of schema attendrix, and who may do what with it.
--
-- The roles are attendrix_worker, attendrix_app, attendrix_gateway and attendrix_monitor, to which
-- setup() grants their rights, and PUBLIC, which gets its own from privileges.sql. With no role, a
-- thing is left to a superuser, who may grant it.

DELETE FROM attendrix_impl.api;

INSERT INTO attendrix_impl.api (name, privileges, roles) VALUES
-- Leases, locks and waits
('attendrix.acquire_gcal_user_sync_lease', '{EXECUTE}', '{worker, app}'),
('attendrix.release_gcal_user_sync_lease', '{EXECUTE}', '{worker, app}'),
('attendrix.acquire_run_lock', '{EXECUTE}', '{worker, app}'),
('attendrix.release_run_lock', '{EXECUTE}', '{worker, app}'),
('attendrix.backoff_vt', '{EXECUTE}', '{public}'),
('attendrix.gcal_user_sync_leases', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix.scheduler_locks', '{INSERT, UPDATE, DELETE}', '{worker}'),

-- A team's own tables
('attendrix.id', '{EXECUTE}', '{public}'),
('attendrix.watch', '{EXECUTE}', '{}'),
('attendrix.unwatch', '{EXECUTE}', '{}'),

-- The published timetable
('attendrix.hold_changes', '{EXECUTE}', '{app}'),
('attendrix.release_changes', '{EXECUTE}', '{app}'),
('attendrix.preview_changes', '{EXECUTE}', '{app}'),
('attendrix.pending_changes', '{SELECT}', '{app, monitor}'),

-- Calendars
('attendrix.gcal_event_id', '{EXECUTE}', '{public}'),
('attendrix.begin_google_connect', '{EXECUTE}', '{app, gateway}'),
('attendrix.complete_google_connect', '{EXECUTE}', '{app, gateway}'),
('attendrix.google_connect_status', '{EXECUTE}', '{app, gateway}'),
('attendrix.disconnect_google', '{EXECUTE}', '{worker, app, gateway}'),
('attendrix.import_google_connection', '{EXECUTE}', '{app}'),
('attendrix.request_calendar_sync', '{EXECUTE}', '{worker, app, gateway}'),
('attendrix.plan_calendar_sync', '{EXECUTE}', '{app}'),
('attendrix.set_calendar_kind', '{EXECUTE}', '{app}'),
('attendrix.create_calendar_feed', '{EXECUTE}', '{app, gateway}'),
('attendrix.revoke_calendar_feed', '{EXECUTE}', '{app, gateway}'),
('attendrix.calendar_feed', '{EXECUTE}', '{app, gateway}'),
('attendrix.resync_calendars', '{EXECUTE}', '{}'),
('attendrix.rotate_token_key', '{EXECUTE}', '{}'),
('attendrix.adopt_google_connections', '{EXECUTE}', '{}'),
('attendrix.export_calendar_event_ids', '{EXECUTE}', '{}'),
('attendrix.calendars', '{SELECT}', '{app, monitor}'),

-- Pushes
('attendrix.notify', '{EXECUTE}', '{worker, app}'),
('attendrix.evaluate_notifications', '{EXECUTE}', '{app}'),
('attendrix.explain_notifications', '{EXECUTE}', '{app}'),
('attendrix.preview_notification', '{EXECUTE}', '{app}'),
('attendrix.group_recipients', '{EXECUTE}', '{public}'),
('attendrix.quiet_hours_allows', '{EXECUTE}', '{public}'),
('attendrix.render_notification', '{EXECUTE}', '{public}'),
-- Quiet hours and rendering read these two with the caller's own rights.
('attendrix.active_notification_types', '{SELECT}', '{public}'),
('attendrix.active_notification_templates', '{SELECT}', '{public}'),
('attendrix.notification_types', '{SELECT, INSERT, UPDATE, DELETE}', '{app}'),
('attendrix.notification_templates', '{SELECT, INSERT, UPDATE, DELETE}', '{app}'),
('attendrix.meal_times', '{SELECT, INSERT, UPDATE, DELETE}', '{app}'),
('attendrix.notification_log', '{SELECT}', '{app}'),
('attendrix.notification_log', '{INSERT, UPDATE, DELETE}', '{worker}'),

-- Announcements
('attendrix.audience', '{EXECUTE}', '{app}'),
('attendrix.announce', '{EXECUTE}', '{worker, app}'),
('attendrix.edit_announcement', '{EXECUTE}', '{app}'),
('attendrix.cancel_announcement', '{EXECUTE}', '{app}'),
('attendrix.announcements', '{SELECT}', '{app}'),
('attendrix_impl.announcement', '{UPDATE}', '{worker}'),

-- Summaries and the picture of the day
('attendrix.summary_period', '{EXECUTE}', '{public}'),
('attendrix.attendance_summary', '{EXECUTE}', '{worker, app}'),
('attendrix.schedule_half_year_run', '{EXECUTE}', '{app}'),
('attendrix.schedule_quarterly_run', '{EXECUTE}', '{app}'),
('attendrix.set_organisation_time_zone', '{EXECUTE}', '{app}'),
('attendrix.enable_summaries', '{EXECUTE}', '{app}'),
('attendrix.disable_summaries', '{EXECUTE}', '{app}'),
('attendrix.execute_summary_job', '{EXECUTE}', '{app}'),
('attendrix.run_due_summaries', '{EXECUTE}', '{app}'),
('attendrix.register_summary_generator', '{EXECUTE}', '{app}'),
('attendrix.reset_summary_generator', '{EXECUTE}', '{app}'),
('attendrix.register_summary_service', '{EXECUTE}', '{}'),
('attendrix.fetch_apod', '{EXECUTE}', '{app}'),
-- The worker takes on the role that this table names, so it must never write here.
('attendrix.summary_generator', '{SELECT, INSERT, DELETE}', '{app}'),
('attendrix.summaries', '{SELECT}', '{app}'),
('attendrix.summary_courses', '{SELECT}', '{app}'),
('attendrix.summaries', '{DELETE}', '{worker}'),
('attendrix.summary_courses', '{DELETE}', '{worker}'),
('attendrix.summary_below_target', '{SELECT}', '{app}'),
('attendrix.summary_schedule', '{SELECT}', '{app, monitor}'),
('attendrix.summary_runs', '{SELECT}', '{app, monitor}'),
('attendrix.summary_runs', '{UPDATE}', '{worker}'),
('attendrix.summary_events', '{SELECT}', '{app, monitor}'),
('attendrix.summary_events', '{INSERT}', '{worker}'),

-- Operating
('attendrix.setup', '{EXECUTE}', '{}'),
('attendrix.detach', '{EXECUTE}', '{}'),
('attendrix.teardown', '{EXECUTE}', '{}'),
('attendrix.follow', '{EXECUTE}', '{}'),
('attendrix.unfollow', '{EXECUTE}', '{}'),
('attendrix.set_cutover', '{EXECUTE}', '{}'),
('attendrix.pause', '{EXECUTE}', '{}'),
('attendrix.resume', '{EXECUTE}', '{}'),
('attendrix.retry_dead_letters', '{EXECUTE}', '{}'),
('attendrix.discard_dead_letters', '{EXECUTE}', '{}'),
('attendrix.erase_missing_students', '{EXECUTE}', '{}'),
('attendrix.sweep', '{EXECUTE}', '{app}'),
('attendrix.prune', '{EXECUTE}', '{app}'),
('attendrix.doctor', '{EXECUTE}', '{monitor}'),
('attendrix.metrics', '{EXECUTE}', '{gateway, monitor}'),
('attendrix.source', '{SELECT}', '{monitor}'),
('attendrix.workers', '{SELECT}', '{monitor}'),
('attendrix.providers', '{SELECT}', '{monitor}'),
('attendrix.queues', '{SELECT}', '{monitor}'),
('attendrix.locks', '{SELECT}', '{monitor}'),
('attendrix.dead_letters', '{SELECT}', '{monitor}'),
('attendrix.ticks', '{SELECT}', '{monitor}'),
('attendrix.problems', '{SELECT}', '{app, monitor}'),

-- Not public, but a view's functions are called with its reader's rights.
('attendrix_impl.find_pending_changes', '{EXECUTE}', '{app, monitor}'),
('attendrix_impl.find_problems', '{EXECUTE}', '{app, monitor}'),
('attendrix_impl.upcoming_summaries', '{EXECUTE}', '{app, monitor}'),
('attendrix_impl.queue_figures', '{EXECUTE}', '{monitor}'),
('attendrix_impl.worker_status', '{EXECUTE}', '{monitor}'),

-- The worker reads everything, and calls whatever is internal.
('attendrix.*', '{SELECT}', '{worker}'),
('attendrix_impl.*', '{SELECT}', '{worker}'),
('attendrix_impl.*', '{EXECUTE}', '{worker}'),
('attendrix_app.*', '{SELECT}', '{worker}'),
('attendrix_app.*', '{EXECUTE}', '{worker}'),
-- It must never write what setup() runs as a superuser: the adapter, the ticks and this list.
('attendrix_impl.belief', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.calendar_event', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.connection', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.consent', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.dead_letter', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.enrolment', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.farewell', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.missing_student', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.news_cursor', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.notice', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.offering', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.published', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.publishing', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.push_call', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.revision', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.source_write', '{INSERT}', '{worker}'),
('attendrix_impl.told', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.touch', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.waiting', '{INSERT, UPDATE, DELETE}', '{worker}'),
('attendrix_impl.tally', '{INSERT}', '{worker}'),
('attendrix_impl.attendance_fall', '{DELETE}', '{worker}'),
('attendrix_impl.calendar_switch', '{DELETE}', '{worker}'),
('attendrix_impl.feed', '{DELETE}', '{worker}');
