//! The recipe for a reload in the office's page of the manual.

use std::fs;

use attendrix_sandbox::workspace;
use attendrix_tests::OrFail;

use crate::term::*;

#[test]
fn the_manuals_reload_keeps_absences_and_leaves_exactly_the_sheet() {
    let page = fs::read_to_string(workspace::root().join("docs/timetable-office.md")).or_fail();
    let (_, section) = page.split_once("## A reload").unwrap();
    let blocks: Vec<&str> =
        section.split("```sql").map(|block| block.split("```").next().unwrap()).collect();
    let (export, load) = (blocks[1], blocks[2]);

    for new_ids in ["", "UPDATE sheet SET class_id = gen_random_uuid()"] {
        let term = Term::new();
        term.sql(&format!(
            "INSERT INTO absences (user_id, class_id)
             SELECT '{}', class_id FROM classes WHERE scheduled_start < now() OR {}",
            term.asha,
            class(CHEMISTRY, 3)
        ));
        let absences = "SELECT concat(course_id, scheduled_start) FROM absences JOIN classes USING (class_id) ORDER BY 1";
        let before: Vec<String> = term.column(absences);
        term.sql(&format!(
            "{export}; {new_ids};
             DELETE FROM sheet WHERE scheduled_start < now() AND course_id = '{ALGEBRA}' OR {};
             UPDATE sheet SET {} WHERE {};
             UPDATE sheet SET venue = 'Annexe', lab_group = ' ' WHERE {}",
            class(ALGEBRA, 1),
            later("1 day"),
            class(BIOLOGY, 1),
            class(CHEMISTRY, 3)
        ));
        term.edits(&[load]);

        assert_eq!((before.len(), term.column::<String>(absences)), (4, before.clone()));
        let coming = |table| {
            term.column::<String>(&format!(
                "SELECT concat_ws(' ', course_id, scheduled_start, scheduled_end, venue) FROM {table}
                 WHERE scheduled_start > now() ORDER BY 1"
            ))
        };
        assert_eq!(
            (coming("classes"), term.count("classes WHERE scheduled_start < now()")),
            (coming("sheet"), 3)
        );
        term.hears(term.asha, "1 cancelled, 2 moved", &[]);
        assert_eq!(term.new_writes(), 4);
    }
}
