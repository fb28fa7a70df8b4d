-- The channels. crates/rules/src/push/route.rs lists them, and chooses one for each push.

CREATE FUNCTION attendrix_impl.channel_list(names text) RETURNS text[]
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'channel_list_wrapper';
COMMENT ON FUNCTION attendrix_impl.channel_list IS
    'The channels that a text names, or an error for a name that is none.';

CREATE FUNCTION attendrix_impl.channels_in_use() RETURNS text[]
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'channels_in_use_wrapper';
COMMENT ON FUNCTION attendrix_impl.channels_in_use IS 'attendrix.channels, in order.';

CREATE FUNCTION attendrix_impl.channel_title(channel text) RETURNS text
IMMUTABLE RETURN CASE channel
    WHEN 'onesignal' THEN 'OneSignal'
    WHEN 'fcm' THEN 'FCM'
    WHEN 'webpush' THEN 'the push service'
    WHEN 'webhook' THEN 'the webhook''s receiver'
    WHEN 'email' THEN 'the mail server'
END;
COMMENT ON FUNCTION attendrix_impl.channel_title IS 'What the log calls the far end of a channel.';

CREATE FUNCTION attendrix_impl.provider_of(channel text) RETURNS text
STABLE RETURN coalesce(channel, (attendrix_impl.channels_in_use())[1], 'inbox');
COMMENT ON FUNCTION attendrix_impl.provider_of IS
    'What the metrics count a push under: its channel or, if it has none, the first in use.';

CREATE FUNCTION attendrix.generate_vapid_keys(OUT private_key text, OUT public_key text)
RETURNS SETOF record
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'generate_vapid_keys_wrapper';
COMMENT ON FUNCTION attendrix.generate_vapid_keys IS
    'A new pair of keys for Web Push, which it stores nowhere. The private one is '
    'VAPID_PRIVATE_KEY in the secrets file.';

CREATE FUNCTION attendrix.web_push_key() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'web_push_key_wrapper';
COMMENT ON FUNCTION attendrix.web_push_key IS
    'The public key that a browser subscribes with; NULL without a usable VAPID_PRIVATE_KEY.';
