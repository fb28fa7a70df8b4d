use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

/// One course in each of the app's three spellings, and what it means.
fn element(id: &str, group: &str, spelling: u8) -> (Value, Course) {
    let padded = format!(" {id}\n");
    let attendance = json!({"required": 75, "attended": 3});
    let element = match spelling {
        0 => json!(padded),
        1 => {
            json!({"courseId": padded, "labSubBatch": {"sub_batch": group}, "attendance": attendance})
        }
        _ => {
            json!({"course_id": padded, "lab_sub_batch": {"sub_batch": group}, "attendance": attendance})
        }
    };
    let detailed = spelling > 0;
    let sub_batch = Some(group.to_owned()).filter(|group| detailed && !group.is_empty());
    (element, Course { course_id: id.into(), sub_batch, required: detailed.then_some(75) })
}

fn courses() -> impl Strategy<Value = (Vec<Value>, Vec<Course>)> {
    prop::collection::btree_map("[A-Z]{2}[0-9]{2}_[a-zക-ഹ]{1,4}", ("[A-C]?", 0..3_u8), 0..8)
        .prop_map(|all| {
            all.iter().map(|(id, (group, spelling))| element(id, group, *spelling)).unzip()
        })
}

#[test]
fn what_is_not_a_list_of_courses_is_a_fault_and_null_is_not() {
    assert_eq!(read("null"), Enrolment::default());
    let too_many = json!(vec!["A"; MAX_COURSES + 1]).to_string();
    for json in ["", "{}", "7", r#""[\"A\"]""#, "[\"A\"", &too_many, &"[".repeat(10_000)] {
        let Enrolment { courses, fault } = read(json);
        assert!(courses.is_empty() && fault.is_some(), "{json}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn every_spelling_is_read_and_a_repeat_counts_once((elements, courses) in courses(), repeats in 1..3_usize) {
        let json = json!(vec![elements; repeats].concat()).to_string();
        prop_assert_eq!(read(&json), Enrolment { courses, fault: None });
    }

    #[test]
    fn a_bad_element_is_named_and_costs_no_other(
        (mut elements, courses) in courses(),
        place: prop::sample::Index,
        bad in prop::sample::select(vec![
            json!(null), json!(7), json!(" "), json!([]), json!({"courseCode": "A"}),
            json!({"courseId": {}}), json!("A\0"), json!("A".repeat(MAX_ID_BYTES + 1)),
        ]),
    ) {
        let place = place.index(elements.len() + 1);
        elements.insert(place, bad);
        let fault = Some(format!("element {place} of enrolled_courses names no course"));
        prop_assert_eq!(read(&json!(elements).to_string()), Enrolment { courses, fault });
    }

    #[test]
    fn a_target_is_a_percentage_or_nothing(required in -200.0..200.0_f64, as_text: bool) {
        let value = if as_text { json!(required.to_string()) } else { json!(required) };
        let read = read(&json!([{"courseId": "A", "attendance": {"required": value}}]).to_string());
        prop_assert_eq!(read.courses[0].required, (1.0..=100.0).contains(&required).then(|| required.round() as u8));
    }
}
