-- What a push needs to go as a mail. It is in this layer for its link.

CREATE FUNCTION attendrix_impl.news_mail(student uuid, key text) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id text := (SELECT link_id FROM attendrix_impl.news_email_choice WHERE user_id = student);
    person record;
BEGIN
    IF id IS NULL THEN
        INSERT INTO attendrix_impl.news_email_choice AS choice (user_id, link_id)
        VALUES (student, attendrix_impl.new_link_id())
        ON CONFLICT (user_id) DO UPDATE SET link_id = excluded.link_id
        RETURNING choice.link_id INTO id;
    END IF;
    SELECT time_zone, time_format INTO person FROM attendrix_app.students WHERE user_id = student;
    RETURN json_build_object(
        'unsubscribe_url',
        attendrix_impl.public_url() || '/unsubscribe/news/' || attendrix_impl.secret_of(id),
        'time_zone', left(person.time_zone, 200),
        'time_format', left(person.time_format, 200),
        'changes', attendrix_impl.changes_of(student, key));
END $$;
COMMENT ON FUNCTION attendrix_impl.news_mail IS
    'NewsFacts of crates/report/src/news.rs. Its link never expires, and opens nothing else.';

CREATE FUNCTION attendrix.news_subscription(secret text, wanted boolean DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id text := attendrix_impl.link_with(secret);
BEGIN
    UPDATE attendrix_impl.news_email_choice SET is_wanted = wanted
    WHERE link_id = id AND is_wanted <> wanted;
    RETURN (SELECT is_wanted FROM attendrix_impl.news_email_choice WHERE link_id = id);
END $$;
COMMENT ON FUNCTION attendrix.news_subscription IS
    'Whether whoever has this link to unsubscribe gets news by e-mail, after setting that if '
    '"wanted" is given. NULL if nobody has the link.';
