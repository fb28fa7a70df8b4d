-- Each coming class of each student in $1, from the app's tables alone.
WITH enrolment AS (
    SELECT u.id AS user_id,
           CASE jsonb_typeof(e) WHEN 'string' THEN e #>> '{}'
                ELSE coalesce(e ->> 'courseId', e ->> 'course_id') END AS course_id,
           coalesce(nullif(e #>> '{labSubBatch,sub_batch}', ''),
                    nullif(e #>> '{lab_sub_batch,sub_batch}', ''),
                    u.lab_group) AS lab_group
    FROM public.users u,
         jsonb_array_elements(CASE jsonb_typeof(u.enrolled_courses)
                              WHEN 'array' THEN u.enrolled_courses END) e
    WHERE u.id = ANY ($1)
), class AS MATERIALIZED (
    SELECT c.*, coalesce(course.course_name, offering.code) AS course_name
    FROM public.classes c
    CROSS JOIN LATERAL (
        SELECT coalesce(
            (SELECT min(course_code) FROM public.batch_courses WHERE course_id = c.course_id),
            (SELECT min(course_code) FROM public.elective_courses WHERE course_id = c.course_id),
            split_part(c.course_id, '_', 1)) AS code
        OFFSET 0
    ) offering
    LEFT JOIN public.courses course ON course.course_code = offering.code
    WHERE c.is_cancelled IS NOT TRUE AND c.scheduled_end > $2 AND c.scheduled_end > c.scheduled_start
)
SELECT DISTINCT e.user_id, c.class_id, c.course_name, nullif(c.venue, ''), c.scheduled_start, c.scheduled_end
FROM enrolment e
JOIN class c USING (course_id)
WHERE coalesce(c.lab_group, '') IN ('', e.lab_group)
