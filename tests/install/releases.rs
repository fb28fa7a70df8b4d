//! What each release left in its fixture, and what students must get of it after an update. The
//! README in each fixture's folder tells its story.

pub struct Release {
    pub version: &'static str,
    /// Its tables, beside the queues and the log, whose times say how long work has waited.
    pub clocks: &'static [&'static str],
    /// The views of the adapter that the team replaced under this release, and not under the first.
    pub later_views: &'static [&'static str],
    /// Conditions on what those views show.
    pub later_views_show: &'static [&'static str],
    /// Who is in the call that OneSignal may have taken, and its key.
    pub frozen_call: (&'static str, &'static str),
    pub acts: &'static [Act],
}

/// Something that the team does after the update, and all that comes of it.
pub struct Act {
    pub statements: &'static str,
    /// A student, a type and some words of the body. `|` parts wordings that serve equally.
    pub pushes: &'static [(&'static str, &'static str, &'static str)],
    /// The calendars that change, as they end up, without the holiday that is in all.
    pub calendars: &'static [(&'static str, &'static [&'static str])],
    /// Events that are inserted, updated and deleted.
    pub writes: [u64; 3],
    pub then_holds: &'static [&'static str],
}

pub const RELEASES: [&Release; 2] = [&V0_1_0, &V0_2_0];
/// The one from which this version's own update script starts.
pub const LATEST: &Release = RELEASES[RELEASES.len() - 1];

/// Makes a test for each release of every function named. The fixtures need pg_cron.
macro_rules! from_each_release {
    ($($story:ident),+ $(,)?) => {$(
        mod $story {
            #[test]
            #[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
            fn from_0_1_0() {
                super::$story(&$crate::releases::V0_1_0);
            }

            #[test]
            #[cfg_attr(lacks = "pg_cron", ignore = "needs pg_cron")]
            fn from_0_2_0() {
                super::$story(&$crate::releases::V0_2_0);
            }
        }
    )+};
}
pub(crate) use from_each_release;

const BACK_ON: &str = "back on|goes ahead after all";
const NOTHING_IS_PENDING: &str = "count(*) = 0 FROM attendrix.pending_changes";

pub const V0_1_0: Release = Release {
    version: "0.1.0",
    clocks: &["attendrix_impl.class_notice"],
    later_views: &[],
    later_views_show: &[],
    frozen_call: ("Isha", "878b74c1-98b7-48d0-b91a-b727f8e40226"),
    acts: &[Act {
        statements: "SELECT attendrix.resume()",
        pushes: &[
            ("Asha", "class_cancelled", "T101 Algebra is off"),
            ("Asha", "library_fine", "You owe 20 rupees"),
            ("Ravi", "class_rescheduled", "Room 2"),
            ("Meera", "class_rescheduled", BACK_ON),
            ("Kiran", "extra_class_added", "T104 Drama"),
            ("Tara", "task_published", "Essay"),
            ("Zoya", "class_cancelled", "T106 French is off"),
            ("Hari", "class_cancelled", "Choir is off"),
            ("Hari", "library_fine", "You owe 10 rupees"),
            ("Isha", "class_cancelled", "Choir is off"),
            ("Isha", "summary_ready", "Q2 2025"),
        ],
        calendars: &[
            ("Asha", &["03-11 04:00 T101 Algebra, Room 1"]),
            (
                "Ravi",
                &[
                    "03-04 08:00 T102 Biology, Room 2",
                    "03-11 04:00 T102 Biology, Room 1",
                    "04-01 04:00 Exam: Midterm, Main Hall",
                ],
            ),
            (
                "Meera",
                &["03-04 04:00 T103 Chemistry, Room 1", "03-11 04:00 T103 Chemistry, Room 1"],
            ),
            (
                "Kiran",
                &[
                    "03-04 04:00 T104 Drama, Room 1",
                    "03-06 04:00 T104 Drama, Room 3",
                    "03-11 04:00 T104 Drama, Room 1",
                ],
            ),
            (
                "Tara",
                &[
                    "03-04 04:00 T105 Economics, Room 1",
                    "03-11 04:00 T105 Economics, Room 1",
                    "03-15 12:00 Due: Essay",
                ],
            ),
        ],
        writes: [3, 1, 1],
        then_holds: &[NOTHING_IS_PENDING],
    }],
};

pub const V0_2_0: Release = Release {
    version: "0.2.0",
    clocks: &["attendrix_impl.publishing", "attendrix_impl.revision", "attendrix_impl.told"],
    later_views: &["classes", "tasks"],
    later_views_show: &[
        "bool_and(venue ^@ 'North ') AND bool_and(NOT is_plus_slot) FROM attendrix_app.classes",
        "bool_and(title ^@ 'Graded ') FROM attendrix_app.tasks",
    ],
    frozen_call: ("Hari", "8a89a72a-b524-4727-a751-3bb7694297d1"),
    acts: &[
        // Only what was published before the hold leaves.
        Act {
            statements: "SELECT attendrix.resume()",
            pushes: &[
                ("Asha", "class_cancelled", "T101 Algebra is off"),
                ("Zoya", "class_cancelled", "T106 French is off"),
                ("Hari", "class_cancelled", "T107 Geology is off"),
                ("Isha", "library_fine", "You owe 20 rupees"),
            ],
            calendars: &[("Asha", &["03-11 04:00 T101 Algebra, North Room 1"])],
            writes: [0, 0, 1],
            then_holds: &[
                "held_at IS NOT NULL FROM attendrix_impl.publishing",
                "count(*) = 24 AND count(publishes_at) = 0 FROM attendrix.pending_changes",
                "count(*) = 21 FROM attendrix.pending_changes WHERE change = 'removed'",
                "why = 'hold' FROM attendrix.pending_changes WHERE id = md5('Biology1')::uuid",
                "array_agg(id) = ARRAY[md5('Drama1')::uuid]
                 FROM attendrix.pending_changes WHERE NOT announced",
            ],
        },
        // Kiran's room was corrected in silence, so only the calendar follows.
        Act {
            statements: "SELECT attendrix.release_changes()",
            pushes: &[
                ("Ravi", "class_rescheduled", "North Room 2"),
                ("Tara", "task_published", "Graded Essay"),
                ("Omar", "timetable_changed", "T109 Italian"),
            ],
            calendars: &[
                (
                    "Ravi",
                    &[
                        "03-04 08:00 T102 Biology, North Room 2",
                        "03-11 04:00 T102 Biology, North Room 1",
                        "04-01 04:00 Exam: Graded Midterm, Main Hall",
                    ],
                ),
                (
                    "Kiran",
                    &[
                        "03-04 04:00 T104 Drama, North Room 3",
                        "03-11 04:00 T104 Drama, North Room 1",
                    ],
                ),
                (
                    "Tara",
                    &[
                        "03-04 04:00 T105 Economics, North Room 1",
                        "03-11 04:00 T105 Economics, North Room 1",
                        "03-15 12:00 Due: Graded Essay",
                    ],
                ),
                ("Omar", &["03-04 04:00 T109 Italian, North Room 1"]),
            ],
            writes: [1, 2, 21],
            then_holds: &[
                NOTHING_IS_PENDING,
                "count(*) = 21 AND bool_and(change = 'cancelled')
                 FROM attendrix.notification_changes WHERE user_id = md5('Omar')::uuid",
            ],
        },
        // Meera heard of her cancellation before the update, and Hari through the frozen call. Dev
        // never heard of his.
        Act {
            statements: "UPDATE classes SET is_cancelled = false WHERE course_id ~ 'T103|T107|T110'",
            pushes: &[
                ("Meera", "class_rescheduled", BACK_ON),
                ("Hari", "class_rescheduled", BACK_ON),
            ],
            calendars: &[(
                "Meera",
                &[
                    "03-04 04:00 T103 Chemistry, North Room 1",
                    "03-11 04:00 T103 Chemistry, North Room 1",
                ],
            )],
            writes: [1, 0, 0],
            then_holds: &[NOTHING_IS_PENDING],
        },
    ],
};
