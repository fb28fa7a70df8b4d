//! Reads the app's `users.enrolled_courses`.

use serde::Serialize;
use serde_json::Value;

const MAX_COURSES: usize = 500;
const MAX_BYTES: usize = 1 << 20;
/// What the stock view gives in place of a value that it dares not print.
const OVERSIZED: &str = r#"{"oversized": true}"#;
const MAX_ID_BYTES: usize = 200;

#[derive(Debug, PartialEq, Serialize)]
pub struct Course {
    pub course_id: String,
    pub sub_batch: Option<String>,
    /// The course's attendance target in percent.
    pub required: Option<u8>,
}

/// The courses that could be read, each once, and the first thing that could not.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Enrolment {
    pub courses: Vec<Course>,
    pub fault: Option<String>,
}

pub fn read(json: &str) -> Enrolment {
    let faulty = |fault: String| Enrolment { courses: vec![], fault: Some(fault) };
    if json.len() > MAX_BYTES || json == OVERSIZED {
        return faulty("enrolled_courses is too large to read".into());
    }
    let elements = match serde_json::from_str(json) {
        Ok(Value::Null) => vec![],
        Ok(Value::Array(elements)) if elements.len() <= MAX_COURSES => elements,
        Ok(Value::Array(_)) => {
            return faulty(format!("enrolled_courses has over {MAX_COURSES} elements"));
        }
        Ok(_) => return faulty("enrolled_courses is not a JSON array".into()),
        Err(error) => return faulty(format!("enrolled_courses cannot be read: {error}")),
    };
    let mut enrolment = Enrolment::default();
    for (index, element) in elements.iter().enumerate() {
        match course(element) {
            Some(course)
                if enrolment.courses.iter().any(|known| known.course_id == course.course_id) => {}
            Some(course) => enrolment.courses.push(course),
            None => {
                enrolment
                    .fault
                    .get_or_insert(format!("element {index} of enrolled_courses names no course"));
            }
        }
    }
    enrolment
}

fn course(element: &Value) -> Option<Course> {
    let first =
        |paths: &[&str]| paths.iter().find_map(|path| element.pointer(path).and_then(scalar));
    let course_id =
        if element.is_string() { scalar(element) } else { first(&["/courseId", "/course_id"]) }?;
    Some(Course {
        course_id,
        sub_batch: first(&[
            "/labSubBatch/sub_batch",
            "/labSubBatch/subBatch",
            "/lab_sub_batch/sub_batch",
        ]),
        required: first(&["/attendance/required"])
            .and_then(|percent| percent.parse::<f64>().ok())
            .filter(|percent| (1.0..=100.0).contains(percent))
            .map(|percent| percent.round() as u8),
    })
}

fn scalar(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    // Postgres would refuse a NUL, and with it the enrolments of every student in the statement.
    ((1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains('\0')).then_some(text)
}

#[cfg(test)]
mod tests;
